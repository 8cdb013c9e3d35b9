package testbed

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/codec/a2acodec"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// An RPCAgent plays an A2A agent that has only JSON-RPC.
type RPCAgent struct {
	// Card is served at CardPath, and calls are taken at Path.
	Card, CardPath, Path string
	// Results answers a call: with one result whole, and with several as a stream.
	Results func(method string, params []byte) []string
}

// CardOffering returns a card with the interfaces that are given as "BINDING VERSION URL", and perhaps a tenant.
func CardOffering(interfaces ...string) string {
	var list []call.Object
	for _, text := range interfaces {
		fields := append(strings.Fields(text), "")
		list = append(list, call.Object{"protocolBinding": fields[0], "protocolVersion": fields[1], "url": fields[2], "tenant": fields[3]})
	}
	return string(call.Object{"name": "agent", "supportedInterfaces": list}.JSON())
}

func (a RPCAgent) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body := testkit.Must(io.ReadAll(r.Body))
	opening := fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,`, jsonscan.Get(body, "id"))
	switch {
	case r.URL.Path == a.CardPath:
		_, _ = io.WriteString(w, a.Card)
		return
	case r.URL.Path != a.Path || r.Method != http.MethodPost:
		http.NotFound(w, r)
		return
	case r.UserAgent() == a2acodec.UserAgent:
		_, _ = io.WriteString(w, opening+`"error":{"code":-32001,"message":"unknown"}}`)
		return
	}
	results := a.Results(string(jsonscan.Text(jsonscan.Get(body, "method"))), jsonscan.Get(body, "params"))
	if len(results) == 1 {
		_, _ = io.WriteString(w, opening+`"result":`+results[0]+"}")
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, result := range results {
		_, _ = io.WriteString(w, "data: "+opening+`"result":`+result+"}\n\n")
		_ = http.NewResponseController(w).Flush()
	}
}
