package upstream_test

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// A burst is events that the server writes in pieces of any size, and then it waits until all have been read.
// So a wake that is lost stops the test.
func bursts(random *rand.Rand) (all [][]string) {
	for range 40 {
		burst := make([]string, 1+random.IntN(1<<random.IntN(9)))
		for i := range burst {
			burst[i] = fmt.Sprint(i, strings.Repeat("x", random.IntN(1<<random.IntN(12))))
		}
		all = append(all, burst)
	}
	return append(all, []string{strings.Repeat("large", 100_000), "last"})
}

func serveBursts(all [][]string, read <-chan struct{}, compressed bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		random, to, flush := rand.New(rand.NewPCG(2, 0)), io.Writer(w), func() error { return nil }
		if w.Header().Set("Content-Type", "text/event-stream"); compressed {
			w.Header().Set("Content-Encoding", "gzip")
			packer := gzip.NewWriter(w)
			defer func() { _ = packer.Close() }()
			to, flush = packer, packer.Flush
		}
		for _, burst := range all {
			for text := "data: " + strings.Join(burst, "\n\ndata: ") + "\n\n"; text != ""; {
				n := min(len(text), 1+random.IntN(1<<random.IntN(18)))
				_, _ = io.WriteString(to, text[:n])
				text, _, _ = text[n:], flush(), http.NewResponseController(w).Flush()
			}
			select {
			case <-read:
			case <-r.Context().Done():
			}
		}
	}
}

func TestEveryEventArrivesWithoutWaitingForTheNext(t *testing.T) {
	for _, how := range []string{"plain", "TLS", "gzip", "gathered", "gathered TLS", "HTTP/2 TLS", "gathered HTTP/2 TLS", "gzip HTTP/2 TLS"} {
		t.Run(how, func(t *testing.T) {
			all, read := bursts(rand.New(rand.NewPCG(1, 0))), make(chan struct{}, 1)
			server, route := httptest.NewUnstartedServer(serveBursts(all, read, strings.HasPrefix(how, "gzip"))), &call.Route{Concurrency: 1}
			defer server.Close()
			if server.EnableHTTP2 = strings.Contains(how, "HTTP/2"); strings.HasSuffix(how, "TLS") {
				server.StartTLS()
				route.TLS = server.Client().Transport.(*http.Transport).TLSClientConfig
			} else {
				server.Start()
			}
			route.Upstream = testkit.Must(url.Parse(server.URL))
			client := upstream.NewClient(route, nil)
			defer client.Close()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			response := testkit.Must(client.Do(ctx, &upstream.Request{Method: "GET", Target: "/"}, time.Now().Add(time.Minute)))
			if strings.HasPrefix(how, "gathered") {
				response.Gather()
			}
			source := relay.NewUpstream(ctx, response, 1<<20, nil)
			defer source.Close()
			next := relay.Awaiting(ctx, source)
			for i, burst := range all {
				for j, want := range burst {
					if event, end := next(); end != nil || string(event.Data) != want {
						t.Fatalf("event %d of burst %d is not as it was sent: %v", j, i, end)
					}
				}
				read <- struct{}{}
			}
			if _, end := next(); end != relay.Complete {
				t.Errorf("it ended with %v", end)
			}
		})
	}
}
