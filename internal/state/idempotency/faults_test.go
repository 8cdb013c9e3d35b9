package idempotency

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/test/teststore"
	"github.com/qifeng-gateway/qifeng/ledger"
)

var errFault = errors.New("the store failed")

// A faulty store reports some swaps, counted from 1, as failed.
type faulty struct {
	ledger.Records
	fails   func(call int) bool
	applied bool // all the same
	calls   int
}

func (f *faulty) Swap(ctx context.Context, name string, old []byte, next ledger.Record) ([]byte, error) {
	if f.calls++; !f.fails(f.calls) {
		standing, err := f.Records.Swap(ctx, name, old, next)
		return standing, errors.Join(err, ctx.Err()) // as over a network
	}
	if f.applied {
		testkit.Must(f.Records.Swap(ctx, name, old, next))
	}
	return nil, errFault
}

func TestAnyOneFailedCallChangesNothing(t *testing.T) {
	store := teststore.Open(t)
	for _, applied := range []bool{false, true} {
		for failing := 1; failing <= 7; failing++ {
			t.Run(fmt.Sprint("call ", failing, ", applied ", applied), func(t *testing.T) {
				f := &faulty{Records: store, applied: applied, fails: func(call int) bool { return call == failing }}
				k := process(f, 0)
				begin(t, k, scope).Withdraw()
				intent := begin(t, k, scope)
				testkit.Must(intent.hold())
				expect(t, k, nil, ErrPending)
				complete(t, intent, answer)
				expect(t, k, &answer, nil)
				if f.calls != 8 {
					t.Errorf("there were %d calls, so the test misses some", f.calls)
				}
				lose(t, store)
			})
		}
	}
}

func lose(t *testing.T, store ledger.Records) {
	testkit.Must(store.Swap(t.Context(), scope.RecordName(), testkit.Must(store.Record(t.Context(), scope.RecordName())).Value, ledger.Record{}))
}

func TestOutageNeverLetsARequestThroughTwice(t *testing.T) {
	defer func(usual time.Duration) { patience = usual }(patience)
	patience = 0
	for _, applied := range []bool{false, true} {
		outage := func(call int) *Keys {
			return process(&faulty{Records: teststore.Open(t), applied: applied, fails: func(n int) bool { return n == call }}, 0)
		}

		k := outage(1) // in Begin
		if expect(t, k, nil, errFault); applied {
			expect(t, k, nil, ErrUnknown)
		} else {
			begin(t, k, scope)
		}

		k = outage(2) // in Complete
		if err := begin(t, k, scope).Complete(answer); !errors.Is(err, errFault) {
			t.Errorf("got %v", err)
		} else if applied {
			expect(t, k, &answer, nil)
		} else {
			expect(t, k, nil, ErrUnknown)
		}

		k = outage(2) // in Abandon
		begin(t, k, scope).Abandon()
		expect(t, k, nil, ErrUnknown)

		k = outage(2) // in a beat
		intent := begin(t, k, scope)
		if _, err := intent.hold(); !errors.Is(err, errFault) {
			t.Errorf("got %v", err)
		}
		complete(t, intent, answer)
		expect(t, k, &answer, nil)

		k = outage(2) // in marking a dead holder
		begin(t, process(k.rows.Records.(*faulty).Records, 0), scope)
		expect(t, k, nil, errFault)
		expect(t, k, nil, ErrUnknown)
	}
}

func TestCallerWhoLeavesDoesNotSpoilTheKey(t *testing.T) {
	k := process(&faulty{Records: teststore.Open(t), fails: func(int) bool { return false }}, 0)
	gone, leave := context.WithCancel(t.Context())
	leave()
	intent, _, _ := k.Begin(gone, scope, content)
	intent.Withdraw()
	begin(t, k, scope)
}

func TestResultIsStoredThoughTheIntentWasLost(t *testing.T) {
	store := teststore.Open(t)
	k := process(store, 0)
	first := begin(t, k, scope)
	lose(t, store)
	second := begin(t, k, scope)
	if first.Complete(Result{Status: 500}) == nil {
		t.Error("Complete kept quiet about a result that it did not store")
	}
	lose(t, store)
	complete(t, second, answer)
	expect(t, k, &answer, nil)
}
