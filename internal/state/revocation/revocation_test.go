package revocation_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/test/teststore"
	"github.com/qifeng-gateway/qifeng/ledger"
)

var (
	alice = identity.Caller{Principal: identity.Principal{App: "acme", Subject: "alice"}, Key: "k", Actor: "bot", TokenID: "j", TokenDigest: "d"}
	acme  = revocation.Target{Kind: revocation.App, ID: "acme"}
)

func newTable(t *testing.T) revocation.Table {
	return revocation.NewTable(teststore.Open(t), vault.New(vault.Key{1}))
}

func revokesAlice(l revocation.List) bool {
	_, revoked := l.Match(revocation.Targets(&alice, "pay"))
	return revoked
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWhatMatchesACaller(t *testing.T) {
	for target, want := range map[revocation.Target]bool{
		acme: true, {Kind: "key", ID: "k"}: true, {Kind: "token", ID: "j"}: true, {Kind: "token", ID: "d"}: true, {Kind: "tool", ID: "pay"}: true,
		{Kind: "subject", ID: "alice"}: true, {Kind: "subject", ID: "bot"}: true, {Kind: "subject", ID: "alice", App: "acme"}: true,
		{Kind: "subject", ID: "alice", App: "rival"}: false, {Kind: "subject", ID: "acme"}: false, {Kind: "tool", ID: ""}: false,
	} {
		if got := revokesAlice(revocation.List{target: {Target: target}}); got != want {
			t.Errorf("%s: got %v", target, got)
		}
	}
}

func TestRevocationEndsAtItsTimeOrWhenLifted(t *testing.T) {
	table := newTable(t)
	expect := func(want bool, err error) {
		t.Helper()
		if got := revokesAlice(testkit.Must(table.Read(t.Context()))); err != nil || got != want {
			t.Fatalf("got %v, %v", got, err)
		}
	}
	expect(false, table.Revoke(t.Context(), acme, time.Now().Add(-time.Second), ""))
	expect(true, table.Revoke(t.Context(), acme, time.Now().Add(time.Hour), ""))
	backup := testkit.Must(table.Read(t.Context())).Entries()
	expect(false, table.Lift(t.Context(), acme))
	expect(false, table.Merge(t.Context(), backup))
	if table.Lift(t.Context(), acme) == nil {
		t.Error("it was lifted twice")
	}
	expect(false, table.Merge(t.Context(), []revocation.Entry{{Target: acme, At: time.Now().Add(time.Hour), Lifted: true}}))
	expect(true, table.Revoke(t.Context(), acme, time.Time{}, "despite a clock that is ahead"))
}

func TestConcurrentRevocationsAreAllKept(t *testing.T) {
	table := newTable(t)
	var all sync.WaitGroup
	for i := range 20 {
		all.Go(func() {
			_ = table.Revoke(t.Context(), revocation.Target{Kind: "token", ID: fmt.Sprint(i)}, time.Time{}, "")
		})
	}
	if all.Wait(); len(testkit.Must(table.Read(t.Context()))) != 20 {
		t.Error("some were lost")
	}
}

func TestMirrorMendsALostList(t *testing.T) {
	mirror := revocation.Mirror{Table: newTable(t)}
	succeed(t, mirror.Table.Revoke(t.Context(), acme, time.Time{}, ""))
	testkit.Must(mirror.Current())

	stored := testkit.Must(mirror.Table.Records.Record(t.Context(), revocation.RecordName))
	testkit.Must(mirror.Table.Records.Swap(t.Context(), revocation.RecordName, stored.Value, ledger.Record{}))
	list, _, err := mirror.Refresh()
	if err != nil || !revokesAlice(list) || !revokesAlice(testkit.Must(mirror.Table.Read(t.Context()))) {
		t.Errorf("got %v, %v", list, err)
	}
}

type failing struct {
	ledger.Records
	down atomic.Bool
}

func (f *failing) Record(ctx context.Context, name string) (ledger.Record, error) {
	if f.down.Load() {
		return ledger.Record{}, errors.New("down")
	}
	return f.Records.Record(ctx, name)
}

func TestMirrorRefusesWithinASecondOfLosingItsStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &failing{Records: teststore.Open(t)}
		mirror := revocation.Mirror{Table: revocation.NewTable(store, vault.New(vault.Key{1}))}
		testkit.Must(mirror.Current())
		store.down.Store(true)
		time.Sleep(time.Second)
		if _, err := mirror.Current(); err == nil {
			t.Error("a stale list was used")
		}
		store.down.Store(false)
		testkit.Must(mirror.Current())
	})
}

func TestTokensCannotCrowdOutAnApp(t *testing.T) {
	table := newTable(t)
	tokens := make([]revocation.Entry, revocation.MaxEntries-1000)
	for i := range tokens {
		tokens[i] = revocation.Entry{Target: revocation.Target{Kind: revocation.Token, ID: fmt.Sprint(i)}, At: time.Now()}
	}
	succeed(t, table.Merge(t.Context(), tokens))
	if table.Revoke(t.Context(), revocation.Target{Kind: revocation.Token, ID: "one more"}, time.Time{}, "") == nil {
		t.Error("the list has no bound")
	}
	succeed(t, table.Revoke(t.Context(), acme, time.Time{}, ""))
}
