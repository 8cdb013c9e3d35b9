package guard_test

import (
	"crypto/rand"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// A pipe is a stream's upstream and its receiver, without their sockets.
type pipe struct{ io.Reader }

func (p pipe) Events(limit int) *sse.Reader { return sse.NewReader(p, limit) }

func (pipe) SetDeadline(time.Time)     {}
func (pipe) Drain()                    {}
func (pipe) Close()                    {}
func (pipe) Send([]byte) (bool, error) { return true, nil }
func (pipe) Flush() error              { return nil }

// BenchmarkRelayedEvent reads, hashes and seals bursts of MCP progress, with and without the guard in turn.
// It leaves out the sockets, which both would pay for, so its ratio is above a gateway's.
func BenchmarkRelayedEvent(b *testing.B) {
	signer := testkit.Must(hsmpool.Software(testkit.Must(sm2.GenerateKey(rand.Reader))))
	sealer := relay.Sealer{Batcher: testkit.Must(hsmpool.NewBatcher(hsmpool.Options{}, hsmpool.ScheduledSigner{Signer: signer}))}
	defer sealer.Batcher.Close()
	const events = 20_000
	input := strings.Repeat("data: "+cleanEvents["progress"].data+"\n\n", events)
	last := func(data []byte) (bool, *relay.End) { return mcp.Answers(data, []byte("1")) || mcp.IsResult(data), nil }

	var spent [2]time.Duration
	for b.Loop() {
		for i, g := range []*guard.Guard{nil, masking.For(new(call.Call), guard.MCP, false)} {
			answer, start := &relay.Answer{Source: relay.NewUpstream(b.Context(), pipe{strings.NewReader(input)}, 1<<20, last)}, time.Now()
			if g != nil {
				_ = g.Screen(b.Context(), answer, guard.Origin{})
			}
			stream := testkit.Must(sealer.Stream(envelope.Head{AppID: "a"}, nil))
			if _, err := stream.Relay(b.Context(), func(error) {}, pipe{}, answer.Source, time.Minute); err != nil || stream.Sent().Events != events {
				b.Fatal(stream.Sent(), err)
			}
			spent[i] += time.Since(start)
		}
	}
	b.ReportMetric(float64(spent[0])/float64(events*b.N), "ns/unguarded")
	b.ReportMetric(float64(spent[1])/float64(events*b.N), "ns/guarded")
	b.ReportMetric(float64(spent[1])/float64(spent[0]), "ratio")
}
