package mcpcodec_test

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestAnOlderServerIsNotAskedForTasks(t *testing.T) {
	expect(t, connect(t, newOlder(), defaults).begin(t.Context(), user("ann"), mcp.GetTask, `"taskId":"a"`), "-32601")
}

func TestAServerThatRefusesTheProbeGetsTheCallAsItIs(t *testing.T) {
	var probes atomic.Int64
	r := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Method") != mcp.CallTool {
			probes.Add(1)
			w.WriteHeader(403)
		}
		_, _ = io.WriteString(w, "its own answer")
	}), defaults)
	for range 3 {
		expect(t, r.call(user("ann"), plain), "its own answer")
	}
	if probes.Load() != 2 {
		t.Errorf("it was probed with %d requests", probes.Load())
	}
	if _, err := r.Discover(t.Context()); err == nil || !strings.Contains(err.Error(), "status 403") {
		t.Errorf("got %v", err)
	}
}

func TestAServerMayBeReplacedByAnotherRevision(t *testing.T) {
	o := newOlder()
	r := connect(t, o, defaults)
	roundTrip(r, o, user("ann"))
	o.change(func() {
		o.replaced = func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Mcp-Protocol-Version") != mcp.Revision {
				http.Error(w, `{"error":{"code":-32022,"data":{"supported":["2026-07-28"]}}}`, 400)
			} else if !testbed.AnswerProbe(w, r) {
				_, _ = io.WriteString(w, "newer")
			}
		}
	})
	expect(t, r.call(user("ann"), plain), "newer")

	o.change(func() { o.replaced = nil })
	go func() { (<-o.requests).succeed() }()
	testkit.Eventually(t, "the older server is found again", func() bool { return <-r.call(user("ann"), plain) == complete })
}

func TestABusyServerIsNotTakenForAnOlderOne(t *testing.T) {
	for _, status := range []int{429, 503} {
		o := newOlder()
		var busy atomic.Bool
		busy.Store(true)
		r := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { // it speaks both
			if r.Header.Get("Mcp-Protocol-Version") != mcp.Revision {
				o.ServeHTTP(w, r)
			} else if busy.Swap(false) {
				w.WriteHeader(status)
			} else if !testbed.AnswerProbe(w, r) {
				_, _ = io.WriteString(w, "the task")
			}
		}), defaults)
		expect(t, r.begin(t.Context(), user("ann"), mcp.GetTask, `"taskId":"a"`), "the task")
	}
}

func TestACallerThatIsRefusedChangesNothingForOthers(t *testing.T) {
	o := newOlder()
	r := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Api-Key") == "wrong" {
			_, _ = io.WriteString(w, `{"id":null,"error":{"code":-32000,"message":"unknown key"}}`)
			return
		}
		o.ServeHTTP(w, r)
	}), defaults)
	got := r.call(user("ann"), eliciting)
	request := <-o.requests
	request.Send(question)
	state := stateIn(t, got)

	refused := r
	refused.key = "wrong"
	expect(t, refused.call(user("bob"), plain), "unknown key")
	request.Send(request.response("{}")).Close()
	expect(t, r.call(user("ann"), answering(state)), complete)
}
