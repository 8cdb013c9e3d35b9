package main

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy"
)

// withoutPolicy is a command of the test binary alone, so that no release has such a mode.
const withoutPolicy = "serve-without-policy"

type allowAll struct{ policy.PDP }

func (allowAll) Decide(_ context.Context, questions []policy.Question) ([]policy.Decision, error) {
	return slices.Repeat([]policy.Decision{{Allow: true}}, len(questions)), nil
}

func serveWithoutPolicy(path string) {
	cfg := testkit.Must(live.Load(path))
	cfg.PDP = allowAll{cfg.PDP}
	rig := backends.Rig{Load: func(*live.Gateway) (*live.Gateway, error) { return cfg, nil }}
	panic(proxy.Serve(backends.WithRig(context.Background(), rig), path, proxy.Options{Logger: slog.New(slog.NewTextHandler(os.Stderr, nil))}))
}

// BenchmarkPolicyCost compares the CPU time of two gateway processes, which take turns at the same calls.
func BenchmarkPolicyCost(b *testing.B) {
	const connections, callsEach = 16, 50
	toolCall := testbed.MCP(1, "tools/call", `{"name":"balance","arguments":{"account":"6222-01"}}`)
	upstream := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"1024.00"}]}}`)
	})
	setups := []*setup{initialise(b, upstream), initialise(b, upstream)}
	for _, s := range setups {
		s.edit("gateway.yaml", "kind: mcp", "kind: mcp\n    bind: {accounts: [params.arguments.account]}")
	}
	gateways := []*process{setups[0].listening(withoutPolicy, setups[0].path("gateway.yaml")), setups[1].serve()}

	for b.Loop() {
		for _, s := range setups {
			var clients sync.WaitGroup
			for range connections {
				clients.Go(func() {
					conn := testbed.Dial(b, s.gateway)
					defer func() { _ = conn.Close() }()
					for range callsEach {
						response := conn.Send(testbed.Sign(s.partner, "POST", "/mcp", toolCall).Wire())
						if body := testkit.Must(io.ReadAll(response.Body)); response.StatusCode != http.StatusOK {
							b.Errorf("got %s", body)
						}
					}
				})
			}
			clients.Wait()
		}
	}
	perCall := func(p *process) float64 {
		p.kill()
		return float64((p.ProcessState.UserTime() + p.ProcessState.SystemTime()).Microseconds()) / float64(b.N*connections*callsEach)
	}
	without, with := perCall(gateways[0]), perCall(gateways[1])
	b.ReportMetric(without, "µs/call-without")
	b.ReportMetric(with, "µs/call-with")
	b.ReportMetric(100*(with/without-1), "%-added")
}

// BenchmarkRevocationDelay times the verified end of each stream, from the launch of "qifeng revoke".
func BenchmarkRevocationDelay(b *testing.B) {
	const streams = 1000
	var delays []time.Duration
	var allCancelled time.Duration
	for b.Loop() {
		upstream := new(worker)
		s := initialise(b, upstream)
		gateways, ends := s.serveTwoOnRedis(), make(chan time.Time, streams)
		for i := range streams {
			awaitEnd := s.openTask(gateways[i%2])
			go func() {
				if reason := awaitEnd(); reason != envelope.ReasonDenied {
					b.Errorf("a stream ended: %s", reason)
				}
				ends <- time.Now()
			}()
		}
		launched := time.Now()
		s.revoke(0, "", "--app", s.partner.AppID)
		for range streams {
			delays = append(delays, (<-ends).Sub(launched))
		}
		testkit.Eventually(b, "all tasks are cancelled", func() bool { return upstream.cancelled.Load() == streams })
		allCancelled = max(allCancelled, time.Since(launched))
	}
	slices.Sort(delays)
	b.ReportMetric(float64(delays[len(delays)/2].Milliseconds()), "ms-median")
	b.ReportMetric(float64(delays[len(delays)-1].Milliseconds()), "ms-max")
	b.ReportMetric(float64(allCancelled.Milliseconds()), "ms-to-cancel-all")
}
