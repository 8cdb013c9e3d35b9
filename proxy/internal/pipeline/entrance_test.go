package pipeline_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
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
