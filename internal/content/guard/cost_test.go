package guard_test

import (
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/test/relaykit"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// BenchmarkRelayedEvent reads, hashes and seals bursts of MCP progress, with and without the guard in turn.
// It leaves out the sockets, which both would pay for, so its ratio is above a gateway's.
func BenchmarkRelayedEvent(b *testing.B) {
	sealer, _ := relaykit.Sealer(b, hsmpool.Options{})
	const events = 20_000
	input := strings.Repeat("data: "+cleanEvents["progress"].data+"\n\n", events)
	last := func(data []byte, _ relay.Driver) (bool, *relay.End) {
		return mcp.Answers(data, []byte("1")) || mcp.IsResult(data), nil
	}

	var spent [2]time.Duration
	for b.Loop() {
		for i, g := range []*guard.Guard{nil, masking.For(new(call.Call), guard.MCP, false)} {
			answer, start := &relay.Answer{Source: relaykit.Upstream(b.Context(), strings.NewReader(input), last)}, time.Now()
			if g != nil {
				_ = g.Screen(b.Context(), answer, guard.Origin{})
			}
			stream := testkit.Must(sealer.Stream(envelope.Head{AppID: "a"}, nil))
			if _, err := relaykit.Relay(b.Context(), stream, answer.Source, relaykit.Discard); err != nil || stream.Sent().Events != events {
				b.Fatal(stream.Sent(), err)
			}
			spent[i] += time.Since(start)
		}
	}
	b.ReportMetric(float64(spent[0])/float64(events*b.N), "ns/unguarded")
	b.ReportMetric(float64(spent[1])/float64(events*b.N), "ns/guarded")
	b.ReportMetric(float64(spent[1])/float64(spent[0]), "ratio")
}
