//go:build !race

package relay_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/test/relaykit"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// The race detector allocates on its own account, hence the build tag.
func TestNothingIsAllocatedPerEvent(t *testing.T) {
	sealer, key := relaykit.Sealer(t, hsmpool.Options{})
	const events = 50_000
	for payload, last := range map[string]relay.Last{
		`{"jsonrpc":"2.0","method":"notifications/progress"}`: func(data []byte, _ relay.Driver) (bool, *relay.End) { return mcp.Answers(data, nil), nil },
		"two\ndata: lines": nil,
	} {
		for _, recipient := range []*envelope.PublicKey{nil, key} {
			stream := testkit.Must(sealer.Stream(envelope.Head{AppID: "a"}, recipient))
			source := relaykit.Upstream(t.Context(), strings.NewReader(strings.Repeat("event: t\nid: 1\ndata: "+payload+"\n\n", events)), last)

			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			if _, err := relaykit.Relay(t.Context(), stream, source, relaykit.Discard); err != nil || stream.Sent().Events != events {
				t.Fatal(stream.Sent(), err)
			}
			runtime.ReadMemStats(&after)
			// What remains is the signatures', and buffers growing to size.
			if perEvent := float64(after.Mallocs-before.Mallocs) / events; perEvent > 0.2 {
				t.Errorf("%q, encrypted: %v: %.2f allocations an event", payload, recipient != nil, perEvent)
			}
		}
	}
}
