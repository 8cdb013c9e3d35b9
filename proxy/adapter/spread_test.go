package adapter_test

import (
	"crypto/rand"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// A restartingGateway cuts each request off once, and notes when it comes again.
type restartingGateway struct {
	mu    sync.Mutex
	cut   map[string]time.Time
	waits []time.Duration
}

func (g *restartingGateway) RoundTrip(r *http.Request) (*http.Response, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	key := r.Header.Get("Idempotency-Key")
	if at, again := g.cut[key]; again {
		g.waits = append(g.waits, time.Since(at))
		return &http.Response{StatusCode: http.StatusUnauthorized, Body: http.NoBody}, nil
	}
	g.cut[key] = time.Now()
	return nil, io.ErrUnexpectedEOF
}

func TestStreamsThatBrokeTogetherComeBackSpreadOut(t *testing.T) {
	key := testkit.Must(sm2.GenerateKey(rand.Reader))
	comeBack := func(streams int) (waits []time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			gateway := &restartingGateway{cut: map[string]time.Time{}}
			a := testkit.Must(adapter.New(adapter.Config{
				Gateway: "https://bank.example", AppID: "acme", Signer: key, BankKeys: []envelope.TrustedKey{{Key: testkit.Must(envelope.NewPublicKey(key.Public()))}},
				Routes: []adapter.Route{{Path: "/a2a/", Kind: adapter.A2A}}, IgnoreMessageIDs: true, Transport: gateway, Logger: slog.New(slog.DiscardHandler),
			}))
			var agents sync.WaitGroup
			for range streams {
				agents.Go(func() {
					_ = testkit.Must(a.RoundTrip(httptest.NewRequest("POST", send+"?A2A-Version=1.0", strings.NewReader(message)))).Body.Close()
				})
			}
			if agents.Wait(); len(gateway.waits) != streams {
				t.Fatalf("%d of %d came back", len(gateway.waits), streams)
			}
			waits = slices.Sorted(slices.Values(gateway.waits))
		})
		return waits
	}
	if lone := comeBack(1)[0]; lone > 50*time.Millisecond {
		t.Errorf("a lone stream waited %s", lone)
	}
	if waits := comeBack(1000); waits[500] < 150*time.Millisecond || waits[999] > 550*time.Millisecond {
		t.Errorf("half of a crowd were back after %s, and all after %s", waits[500], waits[999])
	}
}
