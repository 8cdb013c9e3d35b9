package pipeline_test

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const order = `{"message":{"role":"ROLE_USER","messageId":"order-1"}}`

// A clerk is an agent that runs a message once for each ID, whoever sends it.
type clerk struct {
	sync.Mutex
	ran     []string     // the messages' IDs; a task's is its place here
	context atomic.Value // of the latest message
}

func (c *clerk) task(n int) string {
	return fmt.Sprintf(`{"id":"t%d","contextId":"c%[1]d","status":{"state":"TASK_STATE_COMPLETED"},"history":[{"role":"ROLE_USER","messageId" : %q}]}`, n, c.ran[n])
}

func (c *clerk) runs() int {
	c.Lock()
	defer c.Unlock()
	return len(c.ran)
}

func (c *clerk) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.Lock()
	defer c.Unlock()
	var n int
	if _, err := fmt.Sscanf(r.URL.Path, "/a2a/tasks/t%d", &n); err == nil {
		_, _ = io.WriteString(w, c.task(n))
		return
	} else if r.URL.Path == "/a2a/tasks" {
		_, _ = io.WriteString(w, `{"tasks":[`+c.task(0)+","+c.task(1)+`]}`)
		return
	}
	message := jsonscan.Get(testkit.Must(io.ReadAll(r.Body)), "message")
	c.context.Store(string(jsonscan.Text(jsonscan.Get(message, "contextId"))))
	id := string(jsonscan.Text(jsonscan.Get(message, "messageId")))
	if n = slices.Index(c.ran, id); n < 0 {
		n, c.ran = len(c.ran), append(c.ran, id)
	}
	if event := `{"task":` + c.task(n) + `}`; strings.HasSuffix(r.URL.Path, ":stream") {
		_ = send(w, "data: "+event+"\n\n")
	} else {
		_, _ = io.WriteString(w, event)
	}
}

func withRival(c *config.Gateway) { addApp(c, "rival") }

var messageIDs = regexp.MustCompile(`"messageId" ?: ?"([^"]*)"`)

// showsOrder requires an answer about one task, whose one message has the caller's own ID.
func showsOrder(t *testing.T, task, got string) {
	t.Helper()
	if ids := messageIDs.FindAllStringSubmatch(got, -1); len(ids) != 1 || ids[0][1] != "order-1" || !strings.Contains(got, `"id":"`+task+`"`) {
		t.Errorf("for %s, got %s", task, got)
	}
}

func TestTwoCallersWithOneMessageIDEachHaveTheirOwn(t *testing.T) {
	t.Parallel()
	upstream := new(clerk)
	a := agent{gateway: start(t, upstream.ServeHTTP, testbed.Options{Config: withRival})}
	streamed := func(s stream) string { events, _ := s.rest(); return events }
	showsOrder(t, "t0", a.whole(wholeSend, order, keyed...))
	showsOrder(t, "t1", streamed(a.rival().stream(streamSend, order, keyed...)))

	a.Restart()
	showsOrder(t, "t0", a.whole(wholeSend, order, keyed...))
	showsOrder(t, "t1", streamed(a.rival().stream(streamSend, order, keyed...)))
	for task, caller := range map[string]agent{"t0": a, "t1": a.rival()} {
		showsOrder(t, task, caller.whole(wholeSend, strings.Replace(order, "order", `\u006frder`, 1))) // which only the upstream knows for a retry
		showsOrder(t, task, caller.whole("GET /a2a/tasks/"+task, ""))
		showsOrder(t, task, caller.whole("GET /a2a/tasks", ""))
		showsOrder(t, task, caller.whole("POST /a2a/tasks/"+task+":cancel", ""))
	}
	if upstream.runs() != 2 {
		t.Errorf("the upstream ran %q", upstream.ran)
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

// The release exported the ledger after it had sent order-1 without a key and order-2 with one. It is never made again.
func TestARetryAcrossTheUpgradeIsNotRunTwice(t *testing.T) {
	t.Parallel()
	upstream := &clerk{ran: of("order-1", "order-2")}
	a := agent{gateway: start(t, upstream.ServeHTTP, testbed.Options{Config: withRival, Files: func(f testbed.Folder) {
		f.Write("bank/ledger.key", "000102030405060708090a0b0c0d0e0f")
		f.Edit(devsetup.GatewayFile, "retention: 7d", "retention: 30000d\n  owner_retention: 30000d\n  idempotency_retention: 30000d")
	}})}
	export, vault := bytes.NewReader(testkit.Must(os.ReadFile("testdata/ledger-1-bare-ids.zst"))), a.Config.Ledger.Vault
	testkit.Must((&ledgerops.Ledger{Store: a.Store, Vault: vault}).Import(t.Context(), testkit.Must(ledgerops.Validate(t.Context(), export, vault))))

	for range 2 {
		showsOrder(t, "t0", a.whole(wholeSend, order))
		a.refuses(`200 "id":"t1"`, wholeSend, strings.Replace(order, "order-1", "order-2", 1), keyed...)
		showsOrder(t, "t2", a.rival().whole(wholeSend, order))
		a.Restart()
	}
	if upstream.runs() != 3 {
		t.Errorf("the upstream ran %q", upstream.ran)
	}
	if a.whole(wholeSend, `{"message":{"messageId":"order-1","contextId":"c0"}}`); upstream.context.Load() != "c0" {
		t.Errorf("the release's context became %s", upstream.context.Load())
	}
}
