package upstream

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestIdleConnectionsEndBeforeTheServersTimeout(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"": idleTimeout, "max=5": idleTimeout, "timeout=75": idleTimeout, "timeout=2": time.Second, "max=9, Timeout = 1": time.Second / 2, "timeout=0": 0,
	} {
		if got := idleFor([]byte(header)); got != want {
			t.Errorf("%q: %s, want %s", header, got, want)
		}
	}
}

// connections returns how to make a call, which tells the connection that it went on.
func connections(t *testing.T, keepAlive string) func() (*Response, string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Keep-Alive", keepAlive)
		_, _ = io.WriteString(w, r.RemoteAddr)
	}))
	t.Cleanup(server.Close)
	client := NewClient(&call.Route{Upstream: testkit.Must(url.Parse(server.URL))}, nil)
	t.Cleanup(client.Close)
	return func() (*Response, string) {
		response := testkit.Must(client.Do(t.Context(), &Request{Method: "POST", Target: "/"}, time.Now().Add(time.Minute)))
		defer response.Close()
		return response, string(testkit.Must(response.ReadAll(100)))
	}
}

func TestASecondCloseLeavesThePooledConnection(t *testing.T) {
	post := connections(t, "timeout=60")
	response, first := post()
	response.Close()
	if _, second := post(); second != first {
		t.Error("the connection was not reused")
	}
}

func TestAConnectionThatHasJustEndedIsNotTaken(t *testing.T) {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = listener.Close() }()
	p := newPool(&call.Route{Upstream: &url.URL{Scheme: "http", Host: listener.Addr().String()}})
	for range 50 {
		ended, far := testkit.Must(p.dial(t.Context())), testkit.Must(listener.Accept())
		_ = far.Close()
		_, _ = ended.Read(make([]byte, 1)) // the end has arrived, but the pool's watcher may not get to see it
		if p.put(ended, time.Minute); p.reuse() != nil {
			t.Fatal("it was taken")
		}
	}
}
