package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// awaitSweep returns when a gateway has been through the tasks of a revocation.
func (a agent) awaitSweep(target revocation.Target) {
	a.t.Helper()
	testkit.Eventually(a.t, "the sweep", func() bool { return testkit.Must(a.revocations().Read(a.t.Context()))[target].Swept })
}

func TestTasksThatCompleteBeforeTheirRecallAreListed(t *testing.T) {
	const tasks, atATime = 20, 16
	a := startAgent(t, testbed.Options{})
	streams := map[string]*testbed.Visit{}
	for i := range tasks {
		id := fmt.Sprint(i)
		s, v := a.send(newTask, of(task(id, "WORKING")))
		s.sees(t, "1 "+task(id, "WORKING"))
		streams[id] = v
	}
	a.revoke(revocation.App, devsetup.AppID)
	testkit.Eventually(t, "the first recalls", func() bool { return a.Forwarded.Load() >= tasks+atATime })
	for id, v := range streams {
		v.Send(status(id, "COMPLETED")).Close()
	}
	think()
	testkit.Eventually(t, "every task in the list", func() bool {
		select {
		case v := <-a.puppet:
			v.Answer(200, testbed.BareTask("", "COMPLETED"))
		default:
		}
		return len(a.reconciling()) == tasks
	})
}

type unreadableOwners struct {
	ledger.Store
	failures atomic.Int64
}

func (s *unreadableOwners) Record(ctx context.Context, name string) (ledger.Record, error) {
	if strings.HasPrefix(name, owners.TaskPrefix) && s.failures.Add(-1) >= 0 {
		return ledger.Record{}, errors.New("unreadable")
	}
	return s.Store.Record(ctx, name)
}

func TestRecallOutlastsAFailingStore(t *testing.T) {
	store, policy := new(unreadableOwners), new(movingPolicy)
	a := startAgent(t, testbed.Options{
		Store:  func(s ledger.Store) ledger.Store { store.Store = s; return store },
		Config: func(c *config.Gateway) { c.Policy.Recheck = quickRecheck },
		Policy: policy.over,
	})
	a.running()
	store.failures.Store(2)
	policy.refuse("submit")
	a.expect(cancelTask).Answer(200, testbed.BareTask("t", "CANCELED"))
}

func TestLongFinishedTaskIsNotListed(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	s, _ := a.send(newTask, of(completed))
	s.sees(t, "1 "+completed, "complete")
	if err := a.Store.DeleteLog(t.Context(), "/a2a/ t"); err != nil { // owners are kept for longer
		t.Fatal(err)
	}
	revoked := a.revoke(revocation.App, devsetup.AppID)
	a.expect(getTask).Answer(200, testbed.BareTask("t", "COMPLETED"))
	if a.awaitSweep(revoked); len(a.reconciling()) > 0 {
		t.Error("it is listed")
	}
}

func TestMCPTaskClaimedAfterTheSweepIsRecalled(t *testing.T) {
	a, store := startSlow(t, owners.TaskPrefix)
	refused := later(func() string { return a.whole("POST /mcp", toolCall) })
	a.expect("POST /mcp").Answer(200, madeTask)
	<-store.reached
	a.awaitSweep(a.revoke(revocation.Tool, "pay"))
	close(store.proceed)
	refused()
	a.expect("POST /mcp").Answer(200, `{"result":{"status":"cancelled"}}`)
	a.Log.Await(t, "it has stopped")
}

func TestSweepWaitsUntilEveryGatewayKnows(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	a.revoke(revocation.Tool, "first")
	time.Sleep(600 * time.Millisecond)
	began := time.Now()
	if a.awaitSweep(a.revoke(revocation.Tool, "second")); time.Since(began) < time.Second {
		t.Errorf("it was swept after %s, when another gateway could still have made a task", time.Since(began))
	}
}
