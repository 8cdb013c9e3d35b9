package pipeline_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

var cancelled = testbed.BareTask("t", "CANCELED")

// stopsMCPTask plays the upstream of a task that is being recalled.
func (a agent) stopsMCPTask() {
	a.t.Helper()
	for _, step := range [][2]string{{"tasks/get", "working"}, {"tasks/cancel", ""}, {"tasks/get", "cancelled"}} {
		v := a.expect("POST /mcp")
		if got := v.Header.Get("Mcp-Method"); got != step[0] {
			a.t.Errorf("got %s, want %s", got, step[0])
		}
		v.Answer(200, `{"result":{"status":"`+step[1]+`"}}`)
	}
	a.Log.Await(a.t, "it has stopped")
}

func TestTaskIsDecidedAgainOnWhatEachTurnNamed(t *testing.T) {
	t.Parallel()
	for _, question := range of("submit customer C1", "submit amount 70", "submit amount 5") {
		t.Run(question, func(t *testing.T) {
			a, policy := startBound(t, quickRecheck)
			a.waitingTask(sending(`{"customer":"C1","amount":70}`))
			s, _ := a.send(`{"message":{"messageId":"n","taskId":"t","metadata":{"amount":5}}}`, of(status("t", "WORKING")))
			s.sees(t, "3 "+status("t", "WORKING"))
			policy.refuse(question)
			a.expect(cancelTask).Answer(200, cancelled)
			a.Log.Await(t, "it has stopped")
		})
	}
}

func TestMCPTaskIsDecidedAgain(t *testing.T) {
	t.Parallel()
	for _, question := range of("call_tool tool pay", "call_tool amount 70", "call_tool account B") {
		t.Run(question, func(t *testing.T) {
			a, policy := startBound(t, quickRecheck)
			a.forwards(paying("70"), madeTask)
			a.forwards(answering("tasks/update", `"taskId":"m"`, `{"payer":"B"}`), someResult)
			a.Restart()
			policy.refuse(question)
			a.stopsMCPTask()
		})
	}
}

func TestReloadEndsTheTasksThatItWouldNotLetBegin(t *testing.T) {
	t.Parallel()
	const yaml = devsetup.GatewayFile
	for name, edit := range map[string][2]string{
		"route removed":      {a2aRoute, "  - path: /other/\n"},
		"account taken away": {"accounts: [A, B]", "accounts: [B]"},
		"operations cut":     {`operations: ["*"]`, "operations: [/mcp]"},
		"currency dropped":   {grantedAmounts, ""},
	} {
		t.Run(name, func(t *testing.T) {
			a, _ := startBound(t, time.Hour)
			s, _ := a.send(sending(`{"amount":1}`), of(working))
			s.sees(t, "1 "+working)
			a.Folder.Edit(yaml, edit[0], edit[1])
			a.Reload()
			a.expect(cancelTask).Answer(200, cancelled)
			a.Log.Await(t, "it has stopped")
		})
	}
	t.Run("scope narrowed to SELF", func(t *testing.T) {
		a, _ := startBound(t, time.Hour, [3]string{yaml, "[A, B]\n        data_scope: SELF", `["*"]` + "\n        data_scope: ALL"})
		s, _ := a.send(sending(`{"customer":"C2"}`), of(working))
		s.sees(t, "1 "+working)
		a.Folder.Edit(yaml, "data_scope: ALL", "data_scope: SELF")
		a.Reload()
		a.expect(cancelTask).Answer(200, cancelled)
	})
	t.Run("waiting for input", func(t *testing.T) {
		a, _ := startBound(t, time.Hour)
		a.waitingTask(newTask)
		a.Folder.Edit(yaml, a2aRoute, a2aRoute+asL3)
		a.Reload()
		a.expect(cancelTask).Answer(200, cancelled)
		a.expect(getTask).Answer(200, cancelled)
		a.Log.Await(t, "it has stopped")
	})
	t.Run("tool made L3", func(t *testing.T) {
		a, _ := startBound(t, time.Hour)
		a.forwards(paying("1"), strings.Replace(madeTask, `"m"`, `"over"`, 1))
		a.forwards(rpc(1, "tasks/get", `{"taskId":"over"}`), `{"jsonrpc":"2.0","id":1,"result":{"status":"completed"}}`)
		a.forwards(paying("1"), madeTask)
		a.Folder.Edit(toolsFile, "[pay]\n    class: {level: A2, impact: intent}", "[pay]\n    class: {level: A2, impact: L3}")
		a.Reload()
		if a.stopsMCPTask(); strings.Contains(a.Log.String(), "task=over") {
			t.Error("a task that had ended was recalled")
		}
	})
}

func TestTaskIsHeldToItsRoutesPresentClass(t *testing.T) {
	a, _ := startBound(t, quickRecheck, [3]string{"policy.cedar", "// Any known caller", `forbid (principal, action, resource) when { context.impact == "intent" };` + "\n//"})
	a.running()
	time.Sleep(2 * quickRecheck)
	a.Folder.Edit(devsetup.GatewayFile, a2aRoute, a2aRoute+"    class: {level: A2, impact: intent}\n")
	a.Reload()
	a.expect(cancelTask).Answer(200, cancelled)
}

// unwritableOwners fails the writes of tasks' owners, after it has applied them.
type unwritableOwners struct {
	ledger.Store
	down atomic.Bool
}

func (s *unwritableOwners) Swap(ctx context.Context, name string, old []byte, next ledger.Record) ([]byte, error) {
	standing, err := s.Store.Swap(ctx, name, old, next)
	if strings.HasPrefix(name, owners.TaskPrefix) && s.down.Load() {
		return nil, errors.New("down")
	}
	return standing, err
}

func TestCancellationOutlastsALongOutageOfTheStore(t *testing.T) {
	store, policy := new(unwritableOwners), new(movingPolicy)
	a := startAgent(t, testbed.Options{
		Store:  func(s ledger.Store) ledger.Store { store.Store = s; return store },
		Config: func(c *config.Gateway) { c.Policy.Recheck = time.Second },
		Policy: policy.over,
	})
	a.running()
	store.down.Store(true)
	policy.refuse("submit")
	a.Log.Await(t, "the ledger cannot note its cancellation")
	policy.refuse()
	store.down.Store(false)
	a.expect(cancelTask).Answer(200, cancelled)
	a.Log.Await(t, "it has stopped")
}

// The ledger is as the first release left it when killed. It has the A2A tasks "running", "waiting" and
// "unsettled", whose cancellation had failed, and the MCP task "m". Nothing in it expires for a century.
func TestFirstReleasesTasksGoOn(t *testing.T) {
	t.Parallel()
	const sample = "testdata/first-release/"
	asked := make(chan string, 100)
	upstream := func(w http.ResponseWriter, r *http.Request) {
		id, verb, _ := strings.Cut(path.Base(r.URL.Path), ":")
		switch {
		case id == "mcp":
			asked <- r.Header.Get("Mcp-Name")
			_, _ = io.WriteString(w, `{"result":{"status":"cancelled"}}`)
		case verb == "subscribe":
			_ = send(w, "data: "+task(id, "WORKING")+"\n\ndata: "+chunk(id, "more")+"\n\n")
			<-r.Context().Done()
		default:
			if verb == "cancel" {
				asked <- id
			}
			_, _ = io.WriteString(w, testbed.BareTask(id, "CANCELED"))
		}
	}
	a := agent{gateway: start(t, upstream, testbed.Options{Files: func(f testbed.Folder) {
		if err := errors.Join(os.RemoveAll(f.Path("state")), os.CopyFS(f.Path("state"), os.DirFS(sample+"state"))); err != nil {
			t.Fatal(err)
		}
		f.Write("bank/ledger.key", strings.Repeat("01", 16))
	}})}
	recalled := func(want ...string) {
		t.Helper()
		var got []string
		testkit.Eventually(t, "the cancellations", func() bool {
			for len(asked) > 0 {
				got = append(got, <-asked)
			}
			return len(got) >= len(want) && len(a.reconciling()) == 0
		})
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("recalled %q, want %q", got, want)
		}
	}
	recalled("unsettled")
	testkit.Eventually(t, "the recording goes on", func() bool {
		head, _, _ := a.Store.Read(t.Context(), "/a2a/ running", ledger.Log{}.Last, 0)
		return head.Last.Seq == 3
	})
	if event, err := a.stream("POST /a2a/tasks/running:subscribe", "").Next(); err != nil || !strings.Contains(string(event.Data), "more") {
		t.Errorf("got %+v, %v", event, err)
	}
	a.Folder.Edit(devsetup.GatewayFile, a2aRoute, a2aRoute+asL3)
	a.Folder.Edit(devsetup.GatewayFile, mcpRoute, "  - path: /other\n")
	a.Reload()
	recalled("m", "running", "waiting")
}
