package main

import (
	"net"
	"net/http"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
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

func TestCheckTellsWhatAnAgentSpeaks(t *testing.T) {
	grpc := testbed.RPCAgent{Card: testbed.CardOffering("GRPC 1.0 agent.invalid:443"), CardPath: call.CardPath}
	check := launch(t, "check", "-c", initialise(t, grpc).path("gateway.yaml")).expectExit(t, 1, "checks failed")
	matches(t, check.stdout.String(), `FAIL +route /a2a/: .*offers A2A 1.0 over gRPC; it must offer A2A 1.0 over HTTP\+JSON or JSON-RPC`)

	everywhere := http.NewServeMux() // so that it gets the requests for /mcp too
	everywhere.Handle("/", a2asrv.NewJSONRPCHandler(a2asrv.NewHandler(nil)))
	everywhere.Handle(call.CardPath, testbed.RPCAgent{Card: testbed.CardOffering("JSONRPC 1.0 http://agent.invalid"), CardPath: call.CardPath})
	initialise(t, everywhere).expectCheck("speaks A2A 1.0 over JSON-RPC")
}
