package multiplex_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"

	"github.com/qifeng-gateway/qifeng/internal/partner/multiplex"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// A way leads to a server without a handshake, and says what one would have agreed.
type way struct {
	address              string
	alpn                 atomic.Value
	dials, open, written atomic.Int64
}

type counted struct {
	net.Conn
	closed  func()
	written *atomic.Int64
}

func (c counted) Write(p []byte) (int, error) {
	c.written.Add(int64(len(p)))
	return c.Conn.Write(p)
}

func (c counted) Close() error {
	c.closed()
	return c.Conn.Close()
}

func (w *way) dial(context.Context) (net.Conn, string, error) {
	w.dials.Add(1)
	conn, err := net.Dial("tcp", w.address)
	if err != nil {
		return nil, "", err
	}
	w.open.Add(1)
	return counted{conn, sync.OnceFunc(func() { w.open.Add(-1) }), &w.written}, w.alpn.Load().(string), nil
}

func wayTo(t *testing.T, address string, pulse time.Duration) (*way, *multiplex.Transport) {
	w := &way{address: address}
	w.alpn.Store("h2")
	transport := multiplex.New(w.dial, pulse)
	t.Cleanup(transport.CloseIdleConnections)
	return w, transport
}

// serve runs Go's own server, which takes 50 streams on a connection: fewer than a client assumes until it is told.
func serve(t *testing.T, handler http.HandlerFunc) (*way, *multiplex.Transport) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.HTTP2, server.Config.Protocols = &http.HTTP2Config{MaxConcurrentStreams: 50}, new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return wayTo(t, server.Listener.Addr().String(), time.Minute)
}

func get(t *testing.T, transport http.RoundTripper, path string) (*http.Response, error) {
	request := testkit.Must(http.NewRequestWithContext(t.Context(), "GET", "https://bank.invalid"+path, nil))
	request.Body = io.NopCloser(strings.NewReader(""))
	return transport.RoundTrip(request)
}

func TestABurstSharesConnectionsAndStalledReadersHoldUpNoOther(t *testing.T) {
	t.Parallel()
	var sent atomic.Int64
	w, transport := serve(t, func(w http.ResponseWriter, r *http.Request) {
		for n, err := 0, error(nil); r.URL.Path == "/endless" && err == nil; sent.Add(int64(n)) {
			n, err = w.Write(make([]byte, 16<<10))
		}
	})
	const stalled = 120
	var burst sync.WaitGroup
	for range stalled {
		burst.Go(func() { testkit.Must(get(t, transport, "/endless")) })
	}
	burst.Wait()
	testkit.Eventually(t, "the windows are full", func() bool { return sent.Load() >= stalled*multiplex.StreamWindow })
	const read = 4 << 20
	testkit.Must(io.CopyN(io.Discard, testkit.Must(get(t, transport, "/endless")).Body, read))
	if w.dials.Load() != 3 || sent.Load() > (stalled+1)*multiplex.StreamWindow+read {
		t.Errorf("%d bytes came over %d connections", sent.Load(), w.dials.Load())
	}
}

func TestTheVersionFollowsTheServerAndSpentConnectionsClose(t *testing.T) {
	t.Parallel()
	w, transport := serve(t, func(http.ResponseWriter, *http.Request) {})
	for _, want := range []struct {
		alpn           string
		version, calls int
		dials          int64
	}{{"h2", 2, 1001, 2}, {"", 1, 3, 1}, {"h2", 2, 3, 1}} {
		w.alpn.Store(want.alpn)
		for range want.calls {
			if response := testkit.Must(get(t, transport, "/")); response.Body.Close() != nil || response.ProtoMajor != want.version {
				t.Fatalf("%q gave %s", want.alpn, response.Proto)
			}
		}
		if dials := w.dials.Swap(0); dials != want.dials {
			t.Errorf("%d calls took %d connections", want.calls, dials)
		}
		transport.CloseIdleConnections()
		testkit.Eventually(t, "all are closed", func() bool { return w.open.Load() == 0 })
	}
}

// These are what net/http's own transport answers by sending a request again, and a server that has died in silence.
func TestOnlyARefusedRequestIsOfferedAgain(t *testing.T) {
	t.Parallel()
	for name, meet := range map[string]func(f *http2.Framer, id uint32) error{
		"refused":      func(f *http2.Framer, id uint32) error { return f.WriteRSTStream(id, http2.ErrCodeRefusedStream) },
		"sent away":    func(f *http2.Framer, _ uint32) error { return f.WriteGoAway(0, http2.ErrCodeNo, nil) },
		"reset":        func(f *http2.Framer, id uint32) error { return f.WriteRSTStream(id, http2.ErrCodeProtocol) },
		"hung up upon": func(*http2.Framer, uint32) error { return io.EOF },
		"ignored":      func(*http2.Framer, uint32) error { return nil },
	} {
		address, requests := testkit.ServeFrames(t, meet)
		_, transport := wayTo(t, address, 500*time.Millisecond)
		offers := cmp.Or(map[string]int64{"refused": 3, "sent away": 3}[name], 1)
		if _, err := get(t, transport, "/"); err == nil || requests.Load() != offers {
			t.Errorf("%s: %d requests, and %v", name, requests.Load(), err)
		}
	}
}

func TestARequestThatCrossesAGoAwayArrivesWhole(t *testing.T) {
	t.Parallel()
	for _, alpn := range multiplex.Offer {
		successor, _ := serve(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
		successor.alpn.Store(alpn)
		stopping, requests := testkit.ServeFrames(t, testkit.SendAwayOnce())
		old, _ := wayTo(t, stopping, time.Minute)
		transport := multiplex.New(func(ctx context.Context) (net.Conn, string, error) {
			if requests.Load() == 0 {
				return old.dial(ctx)
			}
			return successor.dial(ctx)
		}, time.Minute)
		defer transport.CloseIdleConnections()
		response, err := transport.RoundTrip(testkit.Must(http.NewRequest("POST", "https://bank.invalid/", strings.NewReader("body"))))
		if err != nil || string(testkit.Must(io.ReadAll(response.Body))) != "body" {
			t.Errorf("by %s: %v", alpn, err)
		}
	}
}

func TestARepeatedTokenTakesNoFewerBytes(t *testing.T) {
	t.Parallel()
	w, transport := serve(t, func(http.ResponseWriter, *http.Request) {})
	request := testkit.Must(http.NewRequest("GET", "https://bank.invalid/", nil))
	request.Header.Set("Authorization", strings.Repeat("X", 1000))
	for range 3 {
		_ = testkit.Must(transport.RoundTrip(request)).Body.Close()
	}
	if written := w.written.Load(); written < 3000 {
		t.Errorf("three requests took %d bytes", written)
	}
}

func TestAFailedDialFailsThoseWhoWaitedForIt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var dials atomic.Int64
		down := errors.New("down")
		transport := multiplex.New(func(context.Context) (net.Conn, string, error) {
			dials.Add(1)
			time.Sleep(200 * time.Millisecond)
			return nil, "", down
		}, time.Minute)
		var burst sync.WaitGroup
		for range 100 {
			burst.Go(func() {
				if _, err := get(t, transport, "/"); !errors.Is(err, down) {
					t.Errorf("got %v", err)
				}
			})
		}
		if burst.Wait(); dials.Load() > 10 {
			t.Errorf("it dialled %d times", dials.Load())
		}
	})
}
