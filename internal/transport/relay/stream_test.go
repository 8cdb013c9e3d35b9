//go:build !race

package relay_test

import (
	"crypto/rand"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

type body struct{ io.Reader }

func (b body) Events(limit int) *sse.Reader { return sse.NewReader(b, limit) }

func (body) SetDeadline(time.Time) {}
func (body) Drain()                {}
func (body) Close()                {}

type discard struct{}

func (discard) Send([]byte) (bool, error) { return true, nil }
func (discard) Flush() error              { return nil }

// The race detector allocates on its own account, hence the build tag.
func TestNothingIsAllocatedPerEvent(t *testing.T) {
	signer := testkit.Must(hsmpool.Software(testkit.Must(sm2.GenerateKey(rand.Reader))))
	sealer := relay.Sealer{Batcher: testkit.Must(hsmpool.NewBatcher(hsmpool.Options{}, hsmpool.ScheduledSigner{Signer: signer}))}
	defer sealer.Batcher.Close()

	const events = 50_000
	for payload, last := range map[string]relay.Last{
		`{"jsonrpc":"2.0","method":"notifications/progress"}`: func(data []byte) (bool, *relay.End) { return mcp.Answers(data, nil), nil },
		"two\ndata: lines": nil,
	} {
		for _, recipient := range []*envelope.PublicKey{nil, signer.Key()} {
			input := body{strings.NewReader(strings.Repeat("event: t\nid: 1\ndata: "+payload+"\n\n", events))}
			stream := testkit.Must(sealer.Stream(envelope.Head{AppID: "a"}, recipient))
			source := relay.NewUpstream(t.Context(), input, 1<<20, last)

			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			if _, err := stream.Relay(t.Context(), func(error) {}, discard{}, source, time.Minute); err != nil {
				t.Fatal(err)
			}
			runtime.ReadMemStats(&after)
			// What remains is the signatures', and buffers growing to size.
			if perEvent := float64(after.Mallocs-before.Mallocs) / events; perEvent > 0.2 {
				t.Errorf("%q, encrypted: %v: %.2f allocations an event", payload, recipient != nil, perEvent)
			}
		}
	}
}
