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
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

func TestEachRevisionIsFoundWithOrWithoutSessions(t *testing.T) {
	for _, revision := range []string{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"} {
		for _, stateless := range []bool{false, true} {
			o := newOlder()
			o.revision, o.stateless = revision, stateless
			r := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Mcp-Method") == mcp.Discover && stateless { // as some do for any method that they lack
					w.WriteHeader(500)
					return
				}
				o.ServeHTTP(w, r)
			}), defaults)
			if found, err := r.Discover(t.Context()); found != "MCP "+revision || err != nil {
				t.Errorf("%s was taken for %q, %v", revision, found, err)
			}
			roundTrip(r, o, user("ann"))
			expect(t, r.begin(t.Context(), user("ann"), mcp.Discover, ""), `"capabilities":{"tools":{"listChanged":true}},"resultType":"complete","supportedVersions":["2026-07-28"]`)
			expect(t, r.begin(t.Context(), user("ann"), mcp.GetTask, `"taskId":"a"`), "-32601")
		}
	}
}

func TestAServerThatCannotBeServedIsExplained(t *testing.T) {
	future := newOlder()
	future.revision = "2031-01-01"
	for says, handler := range map[string]http.HandlerFunc{
		`speaks MCP ["2031-01-01"], and what would work is MCP 2026-07-28, 2025-11-25`: future.ServeHTTP,
		`speaks MCP ["2032-01-01"`: func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"error":{"code":-32022,"data":{"supported":["2032-01-01"]}}}`, 400)
		},
		`the redirect 307 to "/mcp/", which is not followed: set the route's upstream`: func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "http://inside.invalid/mcp/", http.StatusTemporaryRedirect)
		},
		"speaks MCP's old HTTP+SSE transport": func(w http.ResponseWriter, r *http.Request) {
			if w.Header().Set("Content-Type", "text/event-stream"); r.Method != "GET" {
				w.WriteHeader(405)
			}
		},
		"answers MCP requests with status 404": http.NotFound,
	} {
		r := connect(t, handler, defaults)
		if _, err := r.Discover(t.Context()); err == nil || !strings.Contains(upstream.Fault(err).Message, says) {
			t.Errorf("got %v, want %s", err, says)
		}
		if got := expect(t, r.call(user("ann"), plain), says); !strings.Contains(got, "not sent") || strings.Contains(got, "inside.invalid") {
			t.Error(got)
		}
	}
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
