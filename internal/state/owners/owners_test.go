package owners_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/test/teststore"
	"github.com/qifeng-gateway/qifeng/ledger"
)

var (
	alice = identity.Principal{App: "app", Tenant: "tenant", Subject: "alice"}
	task  = owners.Task("/a2a/", "1")
)

func newTable(t *testing.T) *owners.Table {
	return &owners.Table{Rows: vault.Table[owners.Entry]{Records: teststore.Open(t), Vault: vault.New(vault.Key{1})}, Retention: time.Hour}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func TestOnlyTheOwnerPasses(t *testing.T) {
	table := newTable(t)
	is(t, table.Claim(t.Context(), task, owners.Entry{Owner: alice}), nil)
	for _, other := range []identity.Principal{
		{}, {App: "app"}, {App: "app", Tenant: "tenant", Subject: "bob"}, {App: "app", Subject: "alice"}, {App: "other", Tenant: "tenant", Subject: "alice"},
	} {
		is(t, table.Claim(t.Context(), task, owners.Entry{Owner: other}), owners.ErrNotOwner)
		is(t, check(t, table, task, other), owners.ErrNotOwner)
	}
	for _, unknown := range []owners.Name{owners.Task("/a2a/", "2"), owners.Task("/other/", "1"), owners.Context("/a2a/", "1")} {
		is(t, check(t, table, unknown, alice), owners.ErrNotOwner)
	}
	is(t, check(t, table, task, alice), nil)
}

func TestWhatIsNobodysPassesNobody(t *testing.T) {
	table := newTable(t)
	is(t, table.Claim(t.Context(), task, owners.Entry{}), nil)
	is(t, table.Claim(t.Context(), task, owners.Entry{Owner: alice}), owners.ErrNotOwner)
	is(t, check(t, table, task, identity.Principal{}), owners.ErrNotOwner)
}

func check(t *testing.T, table *owners.Table, name owners.Name, who identity.Principal) error {
	_, err := table.Check(t.Context(), name, who)
	return err
}

func TestLaterClaimKeepsTheFirstEntryLonger(t *testing.T) {
	table, first := newTable(t), owners.Entry{Owner: alice, Extensions: "first"}
	is(t, table.Claim(t.Context(), task, first), nil)
	table.Retention = 3 * time.Hour
	is(t, table.Claim(t.Context(), task, owners.Entry{Owner: alice}), nil)
	if row := testkit.Must(table.Rows.Get(t.Context(), string(task))); row.Value.Extensions != first.Extensions || time.Until(row.Expires) < 2*time.Hour {
		t.Errorf("got %+v until %s", row.Value, row.Expires)
	}
}

// expiring loses a record just before it is replaced.
type expiring struct{ ledger.Records }

func (e expiring) Swap(ctx context.Context, name string, old []byte, next ledger.Record) ([]byte, error) {
	testkit.Must(e.Records.Swap(ctx, name, old, ledger.Record{}))
	return e.Records.Swap(ctx, name, old, next)
}

func TestEntryThatExpiresDuringItsOwnersClaimIsMadeAgain(t *testing.T) {
	table := newTable(t)
	table.Rows.Records = expiring{table.Rows.Records}
	for range 2 {
		is(t, table.Claim(t.Context(), task, owners.Entry{Owner: alice}), nil)
	}
	is(t, check(t, table, task, alice), nil)
}

func TestAllClaimsOfOneOfManyRivalsPass(t *testing.T) {
	table := newTable(t)
	var passed [4]atomic.Int64
	var callers sync.WaitGroup
	for i := range 40 {
		callers.Go(func() {
			if table.Claim(t.Context(), task, owners.Entry{Owner: identity.Principal{App: fmt.Sprint(i % 4)}}) == nil {
				passed[i%4].Add(1)
			}
		})
	}
	callers.Wait()
	winner := testkit.Must(table.Rows.Get(t.Context(), string(task))).Value.Owner.App
	for i := range passed {
		if n := passed[i].Load(); n != map[string]int64{winner: 10}[fmt.Sprint(i)] {
			t.Errorf("%s won, and %d claims of %d passed", winner, n, i)
		}
	}
}

func TestCopiedRecordGivesNothing(t *testing.T) {
	table, other := newTable(t), owners.Task("/a2a/", "2")
	is(t, table.Claim(t.Context(), task, owners.Entry{Owner: alice}), nil)
	testkit.Must(table.Rows.Records.Swap(t.Context(), string(other), nil, testkit.Must(table.Rows.Records.Record(t.Context(), string(task)))))
	is(t, check(t, table, other, alice), vault.ErrDamaged)
	is(t, table.Claim(t.Context(), other, owners.Entry{Owner: alice}), vault.ErrDamaged)
}

// stumbling applies its first write, and reports it as failed.
type stumbling struct {
	ledger.Records
	stumbled bool
}

func (s *stumbling) Swap(ctx context.Context, name string, old []byte, next ledger.Record) ([]byte, error) {
	standing, err := s.Records.Swap(ctx, name, old, next)
	if !s.stumbled {
		s.stumbled = true
		return nil, errors.New("the connection was cut")
	}
	return standing, err
}

func TestSecuringOutlastsAFaultButNotAnotherOwner(t *testing.T) {
	table := newTable(t)
	table.Rows.Records = &stumbling{Records: table.Rows.Records}
	is(t, table.Secure(t.Context(), task, owners.Entry{Owner: alice}), nil)
	is(t, check(t, table, task, alice), nil)
	is(t, table.Secure(t.Context(), task, owners.Entry{Owner: identity.Principal{App: "rival"}}), owners.ErrNotOwner)
}

// Only the call that marks a task has it cancelled, so that call must come to know.
func TestMarkThatWasReportedAsFailedIsStillOurs(t *testing.T) {
	table := newTable(t)
	is(t, table.Claim(t.Context(), task, owners.Entry{Owner: alice}), nil)
	table.Rows.Records = &stumbling{Records: table.Rows.Records}
	for _, want := range []bool{true, false} {
		if _, marked, err := table.Mark(t.Context(), task, owners.Running, owners.Reconciling); marked != want || err != nil {
			t.Errorf("got %v and %v, want %v", marked, err, want)
		}
	}
}
