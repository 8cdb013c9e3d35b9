package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

func answering(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func TestUpstreamsAsTheyAreDeployed(t *testing.T) {
	t.Parallel()
	upstream := http.NewServeMux()
	s := initialise(t, upstream)
	upstream.HandleFunc("/toolsets", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `{"id":1,"result":{"supportedVersions":["2026-07-28"],"target":%q}}`, r.RequestURI)
		if r.URL.Query().Get("toolsets") != "rates" {
			t.Errorf("the upstream got %s", r.RequestURI)
		}
	})
	s.addRoute("/toolsets", "mcp", "/toolsets?toolsets=rates")
	upstream.HandleFunc("/http/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Keep-Alive", "timeout=3, max=100")
		_, _ = io.WriteString(w, r.RemoteAddr)
	})

	closed := make(chan error, 1)
	upstream.HandleFunc("/http/closing", func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
		closed <- errors.Join(conn.(*net.TCPConn).CloseWrite(), conn.Close()) // a child that is being started has a copy of the socket
	})
	upstream.HandleFunc("/keyed/", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("code") != "7" {
			t.Errorf("the upstream got %s", r.RequestURI)
		}
		streamingAgent("/keyed", "1.0", testbed.Task("TASK-ID", "COMPLETED")).ServeHTTP(w, r)
	})
	s.addRoute("/keyed/", "a2a", "/keyed/?code=7")

	unserved := map[string]struct {
		http.Handler
		says string
	}{
		"/moved":   {http.RedirectHandler("http://inside.invalid/mcp/", http.StatusTemporaryRedirect), `the redirect 307 to \"/mcp/\", which is not followed: set the route's upstream`},
		"/moved-2": {http.RedirectHandler("/v2/mcp", http.StatusMovedPermanently), `the redirect 301 to \"/v2/mcp\", which is not followed: set the route's upstream`},
		"/future":  {answering(400, `{"error":{"code":-32022,"data":{"supported":["2032-01-01"]}}}`), `speaks MCP [\"2032-01-01\"], and what would work is MCP 2026-07-28, 2025-11-25`},
		"/unknown": {&olderServer{revision: "2031-01-01"}, `speaks MCP [\"2031-01-01\"], and what would work is MCP 2026-07-28`},
		"/absent":  {http.NotFoundHandler(), "answers MCP requests with status 404"},
		"/sse": {http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if w.Header().Set("Content-Type", "text/event-stream"); r.Method != "GET" {
				w.WriteHeader(405)
			}
		}), "speaks MCP's old HTTP+SSE transport"},
	}
	for path, server := range unserved {
		upstream.Handle(path, server)
		s.addRoute(path, "mcp", path)
	}
	upstream.Handle("/grpc/", testbed.RPCAgent{Card: testbed.CardOffering("GRPC 1.0 agent.invalid:443"), CardPath: "/grpc" + call.CardPath})
	s.addRoute("/grpc/", "a2a", "/grpc/")
	s.serve()
	s.serveAdapter()

	t.Run("a query goes with every request", func(t *testing.T) {
		for target, want := range map[string]string{
			"": `"/toolsets?toolsets=rates"`, "?a=1": `"/toolsets?toolsets=rates&a=1"`,
			"?toolsets=all": "the bank sets", "?Tool%73ets[]=all": "the bank sets", "?a=1;toolsets=all": "malformed",
		} {
			has(t, s.ask("POST", "/toolsets"+target, calling("x", "{}")), want)
		}
		has(t, s.ask("POST", "/keyed/message:send", sending("a loan", ""), "A2A-Version", "1.0"), "200 ", "COMPLETED")
	})
	t.Run("one that cannot be served is explained", func(t *testing.T) {
		for path, server := range unserved {
			newer := s.ask("POST", path, calling("x", "{}"))
			if has(t, newer, "502 ", "upstream_unsupported", server.says); strings.Contains(newer, "inside.invalid") {
				t.Errorf("the partner got %s", newer)
			}
			has(t, s.ask("POST", path, initialising("2025-06-18")), server.says)
		}
		has(t, s.ask("POST", "/grpc/message:send", sending("a loan", ""), "A2A-Version", "1.0"), "502 ", "offers A2A 1.0 over gRPC; it must offer A2A 1.0 over HTTP+JSON or JSON-RPC")
	})
	t.Run("a connection that the server closed without notice is not used", func(t *testing.T) {
		for range 2 {
			if got := s.ask("POST", "/http/closing", ""); got != "200 " {
				t.Fatal(got)
			}
			succeed(t, <-closed)
		}
	})
	t.Run("a POST at the Keep-Alive timeout gets a fresh connection", func(t *testing.T) {
		first, second := s.ask("POST", "/http/", "{}"), s.ask("POST", "/http/", "{}")
		time.Sleep(3 * time.Second) // short of the 4 s that a connection is kept without the header
		if third := s.ask("POST", "/http/", "{}"); first != second || third == second || !strings.HasPrefix(third, "200 ") {
			t.Errorf("they came from %s, %s and %s", first, second, third)
		}
	})
}
