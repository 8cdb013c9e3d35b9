package pipeline_test

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestACrowdOfIdleConnectionsKeepsNoPartnerOut(t *testing.T) {
	for name, limit := range map[string]func(*config.Limits){
		"memory":      func(l *config.Limits) { l.Memory = 32 << 20 }, // of which they get 256 seats
		"connections": func(l *config.Limits) { l.Connections = 50 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := start(t, echo, limits(limit))
			ask := func(conn *testbed.Conn) {
				request := g.sign("GET", "/http/x", "")
				if head, _ := g.verify(request, conn.Send(request.Wire())); head.Status != http.StatusOK {
					t.Errorf("the partner got %+v", head)
				}
			}
			kept := g.dial()
			ask(kept)
			first := g.dial()
			for range 300 {
				g.dial()
			}
			if _, err := first.Reader.ReadByte(); err != io.EOF {
				t.Errorf("the first of the crowd: %v", err)
			}
			ask(kept)
			ask(g.dial())
		})
	}
}

func TestConnectionsWithCallsAreNotDisplaced(t *testing.T) {
	g := start(t, raw("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: a\n\n", true), limits(func(l *config.Limits) { l.Connections = 2 }))
	g.open("GET", "/http/x", "").expect(t, "a")
	g.open("GET", "/http/x", "").expect(t, "a")
	if response := g.dial().Send(""); response.StatusCode != http.StatusServiceUnavailable {
		t.Errorf("the third got %s", response.Status)
	}
}

func TestARequestThatIsShedKeepsItsNonceAndItsConnection(t *testing.T) {
	g := start(t, echo, limits(func(l *config.Limits) { l.RequestTimeout.Duration = 60 * time.Millisecond }))
	requests, conns := make([]*testbed.Request, 500), make([]*testbed.Conn, 500)
	testkit.Eventually(t, "a burst that outlasts the patience", func() (shed bool) {
		for i := range requests {
			requests[i] = g.sign("POST", "/http/x", "body")
		}
		for i, request := range requests {
			conns[i] = g.dial()
			_, _ = io.WriteString(conns[i], request.Wire()) // on a busy machine it may be too late
		}
		last := -1
		for i, conn := range conns {
			if response, err := http.ReadResponse(conn.Reader, nil); err == nil && response.Header.Get("Bank-Error") == "unavailable" {
				if last = i; response.StatusCode != 503 || response.Header.Get("Retry-After") != "1" || response.Close {
					t.Fatalf("got %+v", response)
				}
				testkit.Must(io.Copy(io.Discard, response.Body))
			}
		}
		if last >= 0 {
			if _, body := g.verify(requests[last], conns[last].Send(requests[last].Wire())); body != "body" {
				t.Errorf("sent again, it got %s", body)
			}
		}
		for _, conn := range conns {
			_ = conn.Close()
		}
		return last >= 0
	})
}
