package adapter_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

func TestAKeyedStreamArrivesOnceWhereverItIsCut(t *testing.T) {
	const progress = `data: {"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":%d}}` + "\n\n"
	for target, c := range map[string]struct {
		body   string
		events []string
	}{
		"/http/": {"{}", []string{"event: a\nid: 1\ndata: one\n\n", "data: two\ndata: lines\n\n", "id: 3\ndata: \n\n", "data: last\n\n"}},
		"/mcp": {testbed.MCP(1, "tools/call", `{"name":"pay"}`), []string{
			"event: message\n" + fmt.Sprintf(progress, 1), "event: message\n" + fmt.Sprintf(progress, 2),
			"event: message\ndata: " + `{"jsonrpc":"2.0","id":1,"result":{"content":[]}}` + "\n\n",
		}},
	} {
		var tries, tenths atomic.Int64
		p := start(t, func(w http.ResponseWriter, r *http.Request) {
			for _, event := range c.events {
				answering("text/event-stream", event)(w, r)
				time.Sleep(5 * time.Millisecond)
			}
		}, testbed.Options{Encrypt: target == "/mcp"}, meddling(func(_ *http.Response, body string) string {
			if try := tries.Add(1); try == 1 || try == 2 && tenths.Load()%2 == 0 {
				return body[:len(body)*int(tenths.Load())/10]
			}
			return body
		}))
		for cut := range int64(10) {
			tries.Store(0)
			tenths.Store(cut)
			_, got, err := p.fetch("POST", target, c.body, "Idempotency-Key", fmt.Sprint("key-", cut))
			want := strings.Join(c.events, "")
			if target == "/mcp" && !strings.Contains(got, "progress") { // cut before its head, so it is a retry, which gets the result alone
				want = c.events[len(c.events)-1]
			}
			if got != want || err != nil || p.gateway.Forwarded.Load() != cut+1 {
				t.Errorf("%s, cut at %d/10: got %q, %v, after %d calls\n%s", target, cut, got, err, p.gateway.Forwarded.Load(), &p.log)
			}
		}
	}
}
