package upstream_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/h2"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// serveBoth returns the route to Go's own server, which speaks both versions and takes 100 streams on a connection.
func serveBoth(t *testing.T, secure bool, handler http.HandlerFunc) (_ *call.Route, connections *atomic.Int64) {
	server, route, connections := httptest.NewUnstartedServer(handler), &call.Route{Concurrency: 10_000}, new(atomic.Int64)
	server.Config.HTTP2, server.Config.Protocols = &http.HTTP2Config{MaxConcurrentStreams: 100}, new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetHTTP2(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		connections.Add(1)
		return ctx
	}
	if server.EnableHTTP2 = secure; secure {
		server.StartTLS()
		route.TLS = server.Client().Transport.(*http.Transport).TLSClientConfig
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	route.Upstream = testkit.Must(url.Parse(server.URL))
	return route, connections
}

func clientOf(t *testing.T, route *call.Route) *upstream.Client {
	client := upstream.NewClient(route, nil)
	t.Cleanup(client.Close)
	return client
}

func fetch(ctx context.Context, client *upstream.Client, request upstream.Request) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	_, body, err := client.Ask(ctx, &request)
	return string(body), err
}

func TestTheVersionFollowsTheHandshakeAndTheRoute(t *testing.T) {
	t.Parallel()
	body := bytes.Repeat([]byte("x"), 3<<20) // beyond the windows, both ways
	for secure, versions := range map[bool][3]int{true: {2, 1, 2}, false: {1, 1, 2}} {
		route, _ := serveBoth(t, secure, func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprintf(w, "%d %s %s %s", r.ProtoMajor, r.RequestURI, r.Header["Accept-Encoding"], testkit.Must(io.ReadAll(r.Body)))
		})
		for use, version := range versions {
			route.HTTP2 = call.HTTP2Use(use)
			got, err := fetch(t.Context(), clientOf(t, route), upstream.Request{Method: "POST", Target: "/a%2cb/?", Body: body, Header: map[string]string{"accept-encoding": "gzip"}})
			if got != fmt.Sprintf("%d /a%%2cb/? [gzip] %s", version, body) {
				t.Errorf("with TLS %t and use %d: %.40q, %v", secure, use, got, err)
			}
		}
	}
}

func TestABurstSharesConnectionsAndAStalledCallHoldsUpNone(t *testing.T) {
	t.Parallel()
	var cancelled atomic.Int64
	route, connections := serveBoth(t, true, func(w http.ResponseWriter, r *http.Request) {
		for err := error(nil); r.URL.Path == "/endless" && err == nil; {
			if _, err = w.Write(make([]byte, 32<<10)); err != nil {
				cancelled.Add(1)
			}
		}
	})
	client, budget := clientOf(t, route), memory.NewBudget(1<<30, time.Minute)
	hold := budget.Open("app")
	ctx, cancel := context.WithCancel(memory.With(t.Context(), hold))
	defer cancel()
	const calls = 250
	var burst sync.WaitGroup
	for range calls {
		burst.Go(func() {
			t.Cleanup(testkit.Must(client.Do(ctx, &upstream.Request{Method: "GET", Target: "/endless"}, time.Now().Add(time.Minute))).Close)
		})
	}
	burst.Wait()
	testkit.Eventually(t, "what is unread is paid for", func() bool { return budget.Held()["app"] == calls*(h2.Window-4<<10) })
	if _, err := fetch(t.Context(), client, upstream.Request{Method: "GET", Target: "/"}); err != nil || connections.Load() != 3 {
		t.Errorf("on %d connections: %v", connections.Load(), err)
	}
	cancel()
	testkit.Eventually(t, "the server hears of it", func() bool { return cancelled.Load() == calls && budget.Held()["app"] == 0 })
	for range 1500 { // more than one connection carries
		testkit.Must(fetch(t.Context(), client, upstream.Request{Method: "GET", Target: "/"}))
	}
}

func TestACutAnswerDoesNotLookWhole(t *testing.T) {
	t.Parallel()
	route, _ := serveBoth(t, true, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/short":
			w.Header().Set("Content-Length", "3")
			_, _ = io.WriteString(w, "{}")
			return
		case "/gzip":
			w.Header().Set("Content-Encoding", "gzip")
			_ = gzip.NewWriter(w).Close()
		case "/large":
			w.Header().Set("X", strings.Repeat("x", 17<<10))
			return
		case "/hints":
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set(http.TrailerPrefix+"X", "1")
			_, _ = io.WriteString(w, "whole")
			return
		}
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	})
	client := clientOf(t, route)
	for _, target := range []string{"/reset", "/short", "/gzip", "/large"} {
		if got, err := fetch(t.Context(), client, upstream.Request{Method: "GET", Target: target}); err == nil || errors.Is(err, upstream.ErrNotSent) {
			t.Errorf("%s: %q, %v", target, got, err)
		}
	}
	if got, err := fetch(t.Context(), client, upstream.Request{Method: "GET", Target: "/hints"}); got != "whole" {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := fetch(t.Context(), client, upstream.Request{Method: "HEAD", Target: "/short"}); err != nil {
		t.Errorf("HEAD: %v", err)
	}
}

func TestOnlyARefusedCallIsOfferedAgain(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		meet   func(f *http2.Framer, id uint32) error
		offers int64
	}{
		"refused":      {func(f *http2.Framer, id uint32) error { return f.WriteRSTStream(id, http2.ErrCodeRefusedStream) }, 3},
		"sent away":    {func(f *http2.Framer, _ uint32) error { return f.WriteGoAway(0, http2.ErrCodeNo, nil) }, 3},
		"reset":        {func(f *http2.Framer, id uint32) error { return f.WriteRSTStream(id, http2.ErrCodeProtocol) }, 1},
		"hung up upon": {func(*http2.Framer, uint32) error { return io.EOF }, 1},
		"refused too late": {func(f *http2.Framer, id uint32) error {
			return errors.Join(testkit.WriteStatus(f, id, "100"), f.WriteRSTStream(id, http2.ErrCodeRefusedStream))
		}, 1},
	} {
		address, requests := testkit.ServeFrames(t, c.meet)
		route := &call.Route{Upstream: &url.URL{Scheme: "http", Host: address}, HTTP2: call.HTTP2Only}
		_, err := fetch(t.Context(), clientOf(t, route), upstream.Request{Method: "GET", Target: "/"})
		if err == nil || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, upstream.ErrNotSent) != (c.offers > 1) || requests.Load() != c.offers {
			t.Errorf("%s: %d requests, and %v", name, requests.Load(), err)
		}
	}
}

func TestACallThatCrossesAGoAwayIsAnswered(t *testing.T) {
	t.Parallel()
	address, requests := testkit.ServeFrames(t, testkit.SendAwayOnce())
	route := &call.Route{Upstream: &url.URL{Scheme: "http", Host: address}, HTTP2: call.HTTP2Only}
	if _, err := fetch(t.Context(), clientOf(t, route), upstream.Request{Method: "POST", Target: "/", Body: []byte("body")}); err != nil || requests.Load() != 2 {
		t.Errorf("%d requests, and %v", requests.Load(), err)
	}
}

func TestABodyThatTheServerDoesNotReadHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	route, _ := serveBoth(t, true, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/unread" {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		} else {
			_, _ = w.Write(testkit.Must(io.ReadAll(r.Body)))
		}
	})
	client := clientOf(t, route)
	defer testkit.Must(client.Do(t.Context(), &upstream.Request{Method: "POST", Target: "/unread", Body: make([]byte, 3<<20)}, time.Now().Add(time.Minute))).Close()
	for range 100 { // the first ones may get in ahead of it
		if got, err := fetch(t.Context(), client, upstream.Request{Method: "POST", Target: "/", Body: []byte("small")}); got != "small" {
			t.Fatalf("got %q, %v", got, err)
		}
	}
}

func TestACallThatCostsItsConnectionEndsNoOtherAppsStream(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	route, _ := serveBoth(t, true, func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-release
	})
	client := clientOf(t, route)
	open := testkit.Must(client.Do(t.Context(), &upstream.Request{Method: "GET", Target: "/", Caller: &identity.Caller{Principal: identity.Principal{App: "erp"}}}, time.Now().Add(time.Minute)))
	defer open.Close()
	large := map[string]string{"x": strings.Repeat("x", 2*http.DefaultMaxHeaderBytes)}
	_, refusal := fetch(t.Context(), client, upstream.Request{Method: "GET", Target: "/", Header: large, Caller: &identity.Caller{Principal: identity.Principal{App: "crm"}}})
	close(release)
	if _, err := io.ReadAll(open); err != nil || refusal == nil {
		t.Errorf("the stream ended with %v, and the call with %v", err, refusal)
	}
}

func TestAServerWithoutHTTP2IsNamed(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	route := &call.Route{Upstream: testkit.Must(url.Parse(server.URL)), HTTP2: call.HTTP2Only}
	if _, err := fetch(t.Context(), clientOf(t, route), upstream.Request{Method: "GET", Target: "/"}); !errors.Is(err, upstream.ErrNotSent) || !strings.Contains(err.Error(), "does not begin HTTP/2") {
		t.Errorf("got %v", err)
	}
}
