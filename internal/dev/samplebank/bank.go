// Package samplebank is a make-believe bank on the official MCP and A2A SDKs.
// It knows nothing of seals: it is what stands behind the gateway in the demo
// and in tests.
package samplebank

import (
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
)

// step paces the streams, so that their events are sealed one by one.
const step = 30 * time.Millisecond

// Handler serves /mcp, /a2a/ and /http/. baseURL goes into the agent card.
func Handler(baseURL string) http.Handler { return handler(baseURL, toolServer(addLending)) }

// WithCounter is Handler with more tools, to search among.
func WithCounter(baseURL string) http.Handler {
	return handler(baseURL, toolServer(addLending, addCounter))
}

func handler(baseURL string, tools http.Handler) http.Handler {
	card := a2asrv.NewStaticAgentCardHandler(agentCard(baseURL + "/a2a"))
	mux := http.NewServeMux()
	mux.Handle("/mcp", tools)
	mux.Handle(a2asrv.WellKnownAgentCardPath, card)
	mux.Handle("/a2a"+a2asrv.WellKnownAgentCardPath, card)
	mux.Handle("/a2a/", http.StripPrefix("/a2a", a2asrv.NewRESTHandler(a2asrv.NewHandler(loanOfficer{}))))
	mux.HandleFunc("GET /http/rates", rates)
	mux.HandleFunc("GET /http/statement", statement)
	return mux
}

func rates(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, `{"pair":"USD/CNY","rate":"7.1042"}`+"\n")
}

func statement(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", sse.MediaType)
	for i, entry := range []string{
		`{"payee":"华东贸易","amount":"-12800.00"}`,
		`{"payer":"南方物流","amount":"46250.00"}`,
	} {
		_, _ = fmt.Fprintf(w, "id: %d\ndata: %s\n\n", i+1, entry)
		_ = http.NewResponseController(w).Flush()
		time.Sleep(step)
	}
}
