package access

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/ledger"
)

const interval = 5 * time.Second

// A listStore holds nothing but the revocations.
type listStore struct {
	ledger.Records
	record atomic.Pointer[ledger.Record]
	down   atomic.Bool
}

func (s *listStore) Record(context.Context, string) (ledger.Record, error) {
	if s.down.Load() {
		return ledger.Record{}, errors.New("down")
	}
	return *s.record.Load(), nil
}

func (s *listStore) table() revocation.Table { return revocation.NewTable(s, vault.New(vault.Key{1})) }

// list stores some entries, and the app "revoked".
func (s *listStore) list(entries ...revocation.Entry) {
	entries = append(entries, revocation.Entry{Target: revocation.Target{Kind: revocation.App, ID: "revoked"}})
	s.record.Store(new(s.table().Seal(revocation.RecordName, entries, time.Time{}).Record))
}

type allowAll struct{ policy.PDP }

func (allowAll) Decide(_ context.Context, questions []policy.Question) ([]policy.Decision, error) {
	return slices.Repeat([]policy.Decision{{Allow: true}}, len(questions)), nil
}

// startReauthorizer runs one that has the app "revoked" on its list.
func startReauthorizer(t *testing.T) (*Reauthorizer, *listStore) {
	store := new(listStore)
	store.list()
	reauthorizer := &Reauthorizer{Policy: allowAll{}, Interval: interval, Revocations: &revocation.Mirror{Table: store.table()}, OnRevocations: func(revocation.List) {}}
	go reauthorizer.Run(t.Context())
	synctest.Wait()
	return reauthorizer, store
}

func watchOf(app string, ended *atomic.Int64) *Watch {
	caller := &identity.Caller{Principal: identity.Principal{App: app}}
	return &Watch{Asker: Asker{Caller: caller}, Needs: []Need{{action: request}}, End: func(*relay.End) { ended.Add(1) }}
}

func TestTaskBegunInAnOutageIsStillRevoked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reauthorizer, store := startReauthorizer(t)
		store.down.Store(true)
		time.Sleep(time.Second)
		var ended atomic.Int64
		task := watchOf("revoked", &ended)
		task.Patient = true
		_, err := reauthorizer.Admit(task)
		store.down.Store(false)
		if time.Sleep(time.Second); !errors.As(err, new(Revoked)) && ended.Load() == 0 {
			t.Error("it goes on")
		}
	})
}

func TestACallersSecondHoldEndsAStreamThatTheFirstSpared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reauthorizer, store := startReauthorizer(t)
		var ended atomic.Int64
		stream := watchOf("app", &ended)
		hold := func() {
			store.list(revocation.Entry{Target: revocation.CallerTarget(stream.Caller.Principal), At: time.Now()})
			time.Sleep(time.Second)
		}
		hold()
		stream.Session = &revocation.Claim{Caller: stream.Caller.Principal, ID: "newer", Opened: time.Now()}
		testkit.Must(reauthorizer.Admit(stream))
		if time.Sleep(time.Second); ended.Load() != 0 {
			t.Error("the first has ended it")
		}
		if hold(); ended.Load() != 1 {
			t.Error("it goes on")
		}
	})
}

func TestSilentIssuerEndsOnlyItsAppsStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const streams = 50
		reauthorizer, _ := startReauthorizer(t)
		var stuck, healthy atomic.Int64
		for i := range streams {
			silent, quick := watchOf("stuck", &stuck), watchOf(fmt.Sprint(i), &healthy)
			silent.Recheck = func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
			quick.Recheck = context.Context.Err
			testkit.Must(reauthorizer.Admit(silent))
			testkit.Must(reauthorizer.Admit(quick))
		}
		if time.Sleep(2 * interval); stuck.Load() != streams || healthy.Load() != 0 {
			t.Errorf("it ended %d of the one app's streams, and %d of others", stuck.Load(), healthy.Load())
		}
	})
}
