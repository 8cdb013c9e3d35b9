package main

import (
	"net"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/testkit"
)

func TestOfficialJavaScriptA2AClients(t *testing.T) {
	s := initialise(t, samplebank.Handler("http://inside.invalid"))
	s.expectCheck("speaks A2A 1.0 over HTTP+JSON at /a2a/")
	s.serve()
	s.serveAdapter()
	node(t, "a2a.js", "http://"+s.adapter)
}

func TestJavaScriptAgentsThatOfferOnlyJSONRPC(t *testing.T) {
	for version, base := range map[string]string{"1.0": "", "0.3": "/agents/loans"} {
		t.Run(version, func(t *testing.T) {
			address := testkit.FreeAddress()
			_, port, _ := net.SplitHostPort(address)
			startServer(t, nodeCommand(t, "a2a-agent.js", version, port, base), address)
			s, adapter := inFrontOf(t, "http://"+address+base)
			s.expectCheck("speaks A2A " + version + " over JSON-RPC at " + base + "/")
			node(t, "a2a.js", adapter, "turns")
		})
	}
}
