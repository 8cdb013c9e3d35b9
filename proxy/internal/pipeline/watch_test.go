package pipeline_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

const quickRecheck = 200 * time.Millisecond

// opened starts a stream that is not recorded, and reads its first event.
func (a agent) opened(request, body string) (stream, *testbed.Visit) {
	a.t.Helper()
	opening := later(func() stream { return a.stream(request, body) })
	v := a.expect(request).Send("{}")
	s := opening()
	s.sees(a.t, "0 {}")
	return s, v
}

// running starts the task t.
func (a agent) running() (stream, *testbed.Visit) {
	a.t.Helper()
	s, v := a.send(about("A"), of(working))
	s.sees(a.t, "1 "+working)
	return s, v
}

func (a agent) revocations() revocation.Table {
	return revocation.NewTable(a.Store, a.Config.Vault)
}

func (a agent) revoke(kind, id string) revocation.Target {
	target := revocation.Target{Kind: kind, ID: id}
	if err := a.revocations().Revoke(a.t.Context(), target, time.Time{}, ""); err != nil {
		a.t.Fatal(err)
	}
	return target
}

// lift returns once the gateway has had to read the list again.
func (a agent) lift(target revocation.Target) {
	if err := a.revocations().Lift(a.t.Context(), target); err != nil {
		a.t.Fatal(err)
	}
	time.Sleep(time.Second) // after which no gateway uses an older list
}

func (a agent) reconciling() (ids []string) {
	l := ledgerops.Ledger{Store: a.Store, Vault: a.Config.Vault}
	if err := l.Reconciling(a.t.Context(), func(task ledgerops.Unsettled) error { ids = append(ids, task.ID); return nil }); err != nil {
		a.t.Fatal(err)
	}
	return ids
}

func TestDenialEndsAStreamAndLeavesItsTask(t *testing.T) {
	a, policy := startGoverned(t, quickRecheck)
	sender, v := a.running()
	subscriber := a.stream(subscribeTo, "")
	subscriber.sees(t, "1 "+working)
	policy.refuse("subscribe account A")
	subscriber.sees(t, "denied")
	v.Send(chunk("t", "x"))
	sender.sees(t, "2 "+chunk("t", "x"))
	if calls := a.Forwarded.Load(); calls != 1 {
		t.Errorf("the upstream had %d calls", calls)
	}
}

func TestDenialOfTheTaskCancelsIt(t *testing.T) {
	a, policy := startGoverned(t, quickRecheck)
	s, _ := a.running()
	_ = s.conn.Close() // the recorder alone is left
	policy.refuse("submit account A")
	a.expect(cancelTask).Answer(200, testbed.BareTask("t", "CANCELED"))
	a.Log.Await(t, "it has stopped")
}

func TestSilenceEndsStreamsAndCancelsNothing(t *testing.T) {
	a, policy := startGoverned(t, quickRecheck)
	s, v := a.running()
	policy.silence(true)
	s.sees(t, "unavailable")
	policy.silence(false)
	v.Send(status("t", "INPUT_REQUIRED"))
	if event, err := a.stream(subscribeTo, "").Next(); err != nil || len(a.reconciling()) > 0 {
		t.Errorf("got %+v, %v", event, err)
	}
}

func TestStreamsAreCheckedAgainInBatches(t *testing.T) {
	a, policy := startGoverned(t, time.Second)
	const streams = 20
	for range streams {
		a.opened("GET /http/?account=B", "")
	}
	a.as("clerk").opened("GET /http/?account=A", "")
	a.as("admin").opened("GET /http/?account=A", "")
	policy.Lock()
	policy.batches = nil
	policy.Unlock()
	testkit.Eventually(t, "a batch with the questions of several callers", func() bool {
		policy.Lock()
		defer policy.Unlock()
		if slices.ContainsFunc(policy.batches, func(size int) bool { return size > 6 }) {
			t.Fatalf("equal questions were repeated: %v", policy.batches)
		}
		return slices.ContainsFunc(policy.batches, func(size int) bool { return size > 2 })
	})
}

func TestExpiryOnlyStopsDelivery(t *testing.T) {
	a, _ := startGoverned(t, time.Hour)
	a.Stop()
	grant := grantOf(a.Config.Gateway, devsetup.AppID)
	grant.NotAfter = time.Now().Add(4 * time.Second)
	a.Restart()
	s, v := a.running()
	slow := later(func() string { return a.whole("GET /http/", "") })
	a.expect("GET /http/")
	s.sees(t, "expired")
	if got := slow(); !strings.HasPrefix(got, "403") || !strings.Contains(got, "expired") {
		t.Errorf("got %s", got)
	}
	a.refuses("403 expired", getTask, "")
	v.Send(status("t", "COMPLETED")).Close()
	testkit.Eventually(t, "the task's end in the ledger", func() bool {
		head, _, _ := a.Store.Read(t.Context(), "/a2a/ t", ledger.Log{}.Last, 0)
		return head.State == ledger.Finished
	})
	if calls := a.Forwarded.Load(); calls != 2 {
		t.Errorf("the upstream had %d calls", calls)
	}
}

func TestRevocationEndsStreamsAndRefusesCalls(t *testing.T) {
	for name, target := range map[string]func(*config.Gateway) (kind, id string){
		"app":     func(*config.Gateway) (string, string) { return revocation.App, devsetup.AppID },
		"subject": func(*config.Gateway) (string, string) { return revocation.Subject, "service:demo-agent" },
		"tool":    func(*config.Gateway) (string, string) { return revocation.Tool, "pay" },
		"signing key": func(c *config.Gateway) (string, string) {
			return revocation.Key, c.Apps[devsetup.AppID].SigningKeys[0].Key.ID().String()
		},
		"encryption key": func(c *config.Gateway) (string, string) {
			return revocation.Key, c.Apps[devsetup.AppID].EncryptionKeys[0].Key.ID().String()
		},
	} {
		t.Run(name, func(t *testing.T) {
			a := startAgent(t, testbed.Options{Encrypt: true})
			s, v := a.opened("POST /mcp", toolCall)
			revoked := a.revoke(target(a.Config.Gateway))
			s.sees(t, "denied")
			<-v.Context().Done()
			a.refuses("403 revoked", "POST /mcp", toolCall)
			a.Restart()
			a.refuses("403 revoked", "POST /mcp", toolCall)
			a.lift(revoked)
			a.answered("POST /mcp", toolCall, 200, "{}")
		})
	}
}

func TestRevocationSparesOthers(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	ours, v := a.opened("GET /http/", "")
	theirs, _ := a.rival().opened("GET /http/", "")
	a.revoke(revocation.App, "rival")
	theirs.sees(t, "denied")
	v.Send("more")
	ours.sees(t, "0 more")
}

func TestRevokedReaderCannotDrainAtLeisure(t *testing.T) {
	t.Parallel()
	var sent atomic.Int64
	a := agent{gateway: start(t, endless(data("{}"), data(strings.Repeat("x", 1<<20)), &sent), testbed.Options{})}
	s := a.stream("GET /http/", "")
	s.sees(t, "0 {}")
	testkit.Eventually(t, "every buffer is full", func() bool {
		before := sent.Load()
		time.Sleep(time.Second)
		return sent.Load() == before
	})
	a.revoke(revocation.App, devsetup.AppID)
	a.Log.Await(t, "did not take its end in time")
	if _, ending := s.rest(); ending != "truncated" {
		t.Errorf("it ended %s", ending)
	}
}

func TestRevocationRecallsTasks(t *testing.T) {
	cancelled := testbed.BareTask("t", "CANCELED")
	t.Run("running", func(t *testing.T) {
		a := startAgent(t, testbed.Options{})
		s, _ := a.running()
		a.revoke(revocation.App, devsetup.AppID)
		s.sees(t, "denied")
		a.expect(cancelTask).Answer(200, testbed.BareTask("t", "WORKING"))
		a.expect(getTask).Answer(200, cancelled)
		testkit.Eventually(t, "an empty list", func() bool { return len(a.reconciling()) == 0 })
	})
	t.Run("waiting for input", func(t *testing.T) {
		a := startAgent(t, testbed.Options{})
		a.waitingTask(newTask)
		a.revoke(revocation.App, devsetup.AppID)
		a.expect(cancelTask).Answer(200, cancelled)
		a.expect(getTask).Answer(200, cancelled) // for the ledger
		a.Log.Await(t, "it has stopped")
	})
	t.Run("of MCP", func(t *testing.T) {
		a := startAgent(t, testbed.Options{})
		a.answered("POST /mcp", toolCall, 200, `{"result":{"resultType":"task","taskId":"m"}}`)
		a.revoke(revocation.Tool, "pay")
		for _, step := range [][2]string{{"tasks/get", "working"}, {"tasks/cancel", ""}, {"tasks/get", "cancelled"}} {
			v := a.expect("POST /mcp")
			if v.Header.Get("Mcp-Method") != step[0] || v.Header.Get("Mcp-Name") != "m" {
				t.Errorf("got %v, want %s", v.Header, step[0])
			}
			v.Answer(200, `{"result":{"status":"`+step[1]+`"}}`)
		}
		a.Log.Await(t, "it has stopped")
	})
	t.Run("that cannot be cancelled", func(t *testing.T) {
		a := startAgent(t, testbed.Options{})
		key := of("Idempotency-Key", "k")
		s, _ := a.send(newTask, of(working), key...)
		s.sees(t, "1 "+working)
		revoked := a.revoke(revocation.App, devsetup.AppID)
		a.expect(cancelTask).Answer(400, "{}")
		a.expect(getTask).Answer(200, testbed.BareTask("t", "COMPLETED"))
		a.Log.Await(t, "reconciling, do not retry")
		if ids := a.reconciling(); !slices.Equal(ids, of("t")) {
			t.Errorf("listed: %q", ids)
		}
		a.lift(revoked)
		a.refuses("409 do not retry", streamSend, newTask, key...)
		a.refuses("409 do not retry", streamSend, secondTurn)
	})
}

type mutedRevocations struct {
	ledger.Store
	muted atomic.Bool
}

func (s *mutedRevocations) Record(ctx context.Context, name string) (ledger.Record, error) {
	if name == revocation.RecordName && s.muted.Load() {
		return ledger.Record{}, errors.New("muted")
	}
	return s.Store.Record(ctx, name)
}

func TestUnconfirmedRevocationsRefuse(t *testing.T) {
	store := new(mutedRevocations)
	a := startAgent(t, testbed.Options{Store: func(s ledger.Store) ledger.Store { store.Store = s; return store }})
	s, _ := a.opened("GET /http/", "")
	store.muted.Store(true)
	s.sees(t, "unavailable")
	a.refuses("503 unavailable", "GET /http/", "")
	store.muted.Store(false)
	a.answered("GET /http/", "", 200, "{}")
}
