package pipeline_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const order = `{"message":{"role":"ROLE_USER","messageId":"order-1"}}`

func withRival(c *config.Gateway) { addApp(c, "rival") }

var messageIDs = regexp.MustCompile(`"messageId" ?: ?"([^"]*)"`)

// showsOrder requires an answer about one task, whose one message has the caller's own ID.
func showsOrder(t *testing.T, task, got string) {
	t.Helper()
	if ids := messageIDs.FindAllStringSubmatch(got, -1); len(ids) != 1 || ids[0][1] != "order-1" || !strings.Contains(got, `"id":"`+task+`"`) {
		t.Errorf("for %s, got %s", task, got)
	}
}

func TestAReplayedStreamHasTheCallersOwnMessageID(t *testing.T) {
	t.Parallel()
	a := agent{gateway: start(t, func(w http.ResponseWriter, r *http.Request) {
		id := jsonscan.Get(testkit.Must(io.ReadAll(r.Body)), "message", "messageId")
		_ = send(w, "data: "+working+"\n\ndata: "+`{"task":{"id":"t","status":{"state":"TASK_STATE_COMPLETED"},"history":[{"messageId":`+string(id)+"}]}}\n\n")
	}, testbed.Options{})}
	var first envelope.Cursor
	for _, open := range []func() stream{
		func() stream { s := a.stream(streamSend, order); first = s.sees(t, "1 "+working); return s },
		func() stream { a.Restart(); return a.resume(first) },
	} {
		events, _ := open().rest()
		showsOrder(t, "t", events)
	}
}

func TestAMadeUpContextJoinsNobodyElses(t *testing.T) {
	t.Parallel()
	saw := make(chan string, 1)
	a := agent{gateway: start(t, func(w http.ResponseWriter, r *http.Request) {
		id := r.URL.Query().Get("contextId") + string(jsonscan.Text(jsonscan.Get(testkit.Must(io.ReadAll(r.Body)), "message", "contextId")))
		saw <- id
		if event := fmt.Sprintf(`{"message":{"contextId":%q}}`, cmp.Or(id, "given")); strings.HasSuffix(r.URL.Path, ":stream") {
			_ = send(w, "data: "+event+"\n\n")
		} else {
			_, _ = io.WriteString(w, event)
		}
	}, testbed.Options{Config: withRival})}
	upstreamName := func(caller agent, id string) string {
		t.Helper()
		body, own := fmt.Sprintf(`{"message":{"contextId":%q,"messageId":"m"}}`, id), fmt.Sprintf(`"contextId":%q`, id)
		whole, name := caller.whole(wholeSend, body), <-saw
		events, _ := caller.stream(streamSend, body).rest()
		streamed := <-saw
		caller.whole("GET /a2a/tasks?contextId="+id, "")
		if listed := <-saw; !strings.Contains(whole, own) || !strings.Contains(events, own) || streamed != name || listed != name {
			t.Errorf("%s: got %s and %s, and the upstream saw %s, %s and %s", id, whole, events, name, streamed, listed)
		}
		return name
	}
	a.whole(wholeSend, newTask)
	<-saw
	mine := upstreamName(a, "outside")
	names := of("outside", "given", mine, upstreamName(a.rival(), "outside"), upstreamName(a.rival(), "given"), upstreamName(a.rival(), mine))
	if len(slices.Compact(slices.Sorted(slices.Values(names)))) != len(names) {
		t.Errorf("the upstream saw %q", names)
	}
	if a.Restart(); upstreamName(a, "outside") != mine || upstreamName(a, "given") != "given" {
		t.Error("a context changed its name")
	}
	a.refuses("400 a new contextId", wholeSend, `{"message":{"contextId":"`+strings.Repeat("c", call.MaxID)+`"}}`)
}

func TestTheUpstreamSeesAKeyOfEachCallersOwn(t *testing.T) {
	t.Parallel()
	a := agent{gateway: start(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Idempotency-Key", r.Header.Get("Idempotency-Key"))
		_, _ = fmt.Fprintf(w, `{"id":1,"result":{"saw":%q}}`, r.Header.Get("Idempotency-Key"))
	}, testbed.Options{Config: withRival, Files: func(f testbed.Folder) {
		f.Edit(devsetup.GatewayFile, "kind: http", "kind: http\n    response_headers: [idempotency-key]")
	}})}
	seen := map[string]int{}
	for _, caller := range []agent{a, a.rival()} {
		for _, method := range of("POST", "POST", "GET") {
			head, body := caller.call(method, "/http/x", "", "Idempotency-Key", "order-1")
			if seen[body]++; head.Headers["idempotency-key"] != "order-1" || strings.Contains(body, "order-1") {
				t.Errorf("got %v, %s", head.Headers, body)
			}
		}
		_, body := caller.call("POST", "/mcp", callRates, append(testbed.MCPHeaders(callRates), "Idempotency-Key", "order-1")...)
		seen[body]++
	}
	if len(seen) != 2 {
		t.Errorf("the upstream saw %v", seen)
	}
}
