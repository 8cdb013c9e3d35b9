package pipeline_test

import (
	"io"
	"net/http"
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"
	"weak"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// These tests look at the whole process, so none is parallel.

func liveHeap() int {
	runtime.GC()
	runtime.GC() // for the pools
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return int(live[0].Value.Uint64())
}

// oneEvent sends that, and then stays silent.
func oneEvent(data string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_ = send(w, "data: "+data+"\n\n")
		<-r.Context().Done()
	}
}

func TestAnOpenStreamHoldsNoRequestBody(t *testing.T) {
	large := `"` + strings.Repeat("x", 3<<20) + `"`
	for target, body := range map[string]string{
		"/http/":              large,
		"/mcp":                testbed.MCP(1, "tools/call", `{"name":"pay","arguments":{"note":`+large+`}}`),
		"/a2a/message:stream": `{"message":{"messageId":"m","parts":[{"text":` + large + `}]}}`,
	} {
		t.Run(target, func(t *testing.T) {
			g := start(t, oneEvent(working), testbed.Options{})
			t.Cleanup(g.Upstream.CloseClientConnections)
			before := liveHeap()
			g.open("POST", target, body).expect(t, working)
			testkit.Eventually(t, "the body is let go", func() bool { return liveHeap()-before < len(large)/2 })
		})
	}
	runtime.KeepAlive(large)
}

func TestAnOpenStreamHoldsNoOldConfig(t *testing.T) {
	var loaded []weak.Pointer[config.Gateway]
	g := start(t, oneEvent("{}"), testbed.Options{Config: func(c *config.Gateway) { loaded = append(loaded, weak.Make(c)) }})
	t.Cleanup(g.Upstream.CloseClientConnections)
	g.Reload() // the test bed keeps the first
	g.open("GET", "/http/", "").expect(t, "{}")
	g.open("POST", "/mcp", toolCall).expect(t, "{}")
	g.Reload()
	testkit.Eventually(t, "the config is let go", func() bool {
		runtime.GC()
		return loaded[1].Value() == nil
	})
}

func TestAnIdleStreamHasNoGoroutine(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has the poller")
	}
	const streams = 40
	g := start(t, oneEvent("{}"), testbed.Options{})
	t.Cleanup(g.Upstream.CloseClientConnections)
	g.open("POST", "/mcp", toolCall).expect(t, "{}") // by which time the gateway's own have started
	before := runtime.NumGoroutine()
	for range streams / 2 {
		g.open("GET", "/http/", "").expect(t, "{}")
		g.open("POST", "/mcp", toolCall).expect(t, "{}")
	}
	// The upstream has two for each.
	testkit.Eventually(t, "the gateway has none for its streams", func() bool { return runtime.NumGoroutine()-before-2*streams < streams/3 })
}
