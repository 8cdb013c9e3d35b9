package pipeline_test

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// searched returns the operations of the ended calls that a search finds, each with its result.
func (a agent) searched(query audit.Query, atLeast int) (found []string) {
	a.t.Helper()
	for _, r := range a.Audited(a.t, query, atLeast) {
		found = append(found, r.Operation+" "+string(r.Result))
	}
	slices.Sort(found)
	return found
}

func TestSearchFindsEveryCallThatWasGivenATask(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	key := of("Idempotency-Key", "k")
	a.answered(wholeSend, newTask, 200, task("t", "COMPLETED"), key...)
	a.whole(wholeSend, newTask, key...)
	list := later(func() string { return a.whole("GET /a2a/tasks", "") })
	a.expect("GET /a2a/tasks?pageSize=100").Answer(200, `{"tasks":[`+testbed.BareTask("another's", "WORKING")+","+testbed.BareTask("t", "COMPLETED")+`]}`)
	list()
	a.answered("POST /mcp", testbed.MCP(1, "tools/call", `{"name":"slow"}`), 200, `{"jsonrpc":"2.0","id":1,"result":{"resultType":"task","taskId":"m","status":"working"}}`)

	equal(t, a.searched(audit.Query{Resource: "task:m"}, 1), of("tools/call received"))
	equal(t, a.searched(audit.Query{Resource: "task:t"}, 3), of("ListTasks received", "SendMessage received", "SendMessage received"))
	equal(t, a.searched(audit.Query{Resource: "context:c-t"}, 1), of("SendMessage received"))
	equal(t, a.searched(audit.Query{Resource: "another's"}, 0), nil)
	for _, r := range a.Audited(t, audit.Query{}, 4) {
		if r.Operation == "ListTasks" {
			equal(t, r.Listed, &audit.Listed{Count: 1, Digest: fmt.Sprintf("%x", sm3.Sum([]byte("t\n")))})
		}
	}
}

func TestATaskIsInTheLogBeforeItsCreatorSeesIt(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	a.running()
	recipients, _, err := a.AuditLog().Recipients(audit.Query{Resource: "task:t"})
	if err != nil || len(recipients) != 1 || recipients[0].Unknown != 1 {
		t.Errorf("got %v, %v", recipients, err)
	}
}

func TestATaskIsFoundThoughItsCreatorHadLeft(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	conn := testkit.Must(net.Dial("tcp", a.Address))
	testkit.Must(io.WriteString(conn, a.sign("POST", "/a2a/message:send", newTask).Wire()))
	v := a.expect(wholeSend)
	_ = conn.Close()
	a.Audited(t, audit.Query{}, 1)
	v.Answer(200, task("t", "COMPLETED"))
	equal(t, a.searched(audit.Query{Resource: "task:t"}, 1), of("SendMessage nothing"))
	equal(t, a.searched(audit.Query{}, 1), of("SendMessage nothing"))
}

func TestCallsThatOutlastTheGraceEndBeforeServeDoes(t *testing.T) {
	a := startAgent(t, testbed.Options{Grace: 50 * time.Millisecond})
	var answers []func() string
	for request, key := range map[string][]string{"GET /http/slow": nil, "POST /http/keyed": of("Idempotency-Key", "k"), wholeSend: nil} {
		body := map[string]string{wholeSend: newTask}[request]
		answers = append(answers, later(func() string { return a.whole(request, body, key...) }))
		a.expect(request)
	}
	upload := testkit.Must(net.Dial("tcp", a.Address)) // which never ends, and must be cut
	defer func() { _ = upload.Close() }()
	testkit.Must(io.WriteString(upload, strings.TrimSuffix(a.sign("POST", "/http/upload", "whole", "Expect", "100-continue").Wire(), "ole")))
	testkit.Must(upload.Read(make([]byte, 100)))

	a.Stop()
	equal(t, a.searched(audit.Query{}, 0), of("GET nothing", "POST nothing", "SendMessage nothing"))
	for _, answer := range answers {
		if got := answer(); !strings.HasPrefix(got, "503") || !strings.Contains(got, "may have acted") {
			t.Errorf("got %s", got)
		}
	}
	if chain := testkit.Must(a.AuditLog().Verify(nil)).Chains[0]; chain.Unsealed > 0 {
		t.Errorf("got %+v", chain)
	}
}
