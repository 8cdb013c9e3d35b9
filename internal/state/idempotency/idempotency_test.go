package idempotency

import (
	"errors"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/test/teststore"
	"github.com/qifeng-gateway/qifeng/ledger"
)

var (
	scope   = Scope{identity.Principal{App: "app", Tenant: "tenant", Subject: "alice"}, "/a2a/", "SendMessage", "the-key\xff", false}
	content = envelope.Digest{1}
	answer  = Result{Status: 200, Headers: map[string]string{"Content-Type": "text/plain"}, Body: []byte("\xffdone"), Event: new(""), Task: "1"}
)

// process stands for one gateway. Its duplicates do not wait.
func process(records ledger.Records, lease time.Duration) *Keys {
	return New(records, vault.New(vault.Key{1}), Options{Retention: time.Hour, MaxResult: 100, Lease: lease})
}

func begin(t *testing.T, k *Keys, scope Scope) *Intent {
	t.Helper()
	intent, result, err := k.Begin(t.Context(), scope, content)
	if intent == nil {
		t.Fatalf("%+v: got %+v and %v", scope, result, err)
	}
	t.Cleanup(intent.Abandon)
	return intent
}

func complete(t *testing.T, i *Intent, result Result) {
	t.Helper()
	if err := i.Complete(result); err != nil {
		t.Error(err)
	}
}

func expect(t *testing.T, k *Keys, want *Result, wantErr error) {
	t.Helper()
	if intent, got, err := k.Begin(t.Context(), scope, content); intent != nil || !reflect.DeepEqual(got, want) || !errors.Is(err, wantErr) {
		t.Errorf("got an intent: %t, %+v and %v; want %+v and %v", intent != nil, got, err, want, wantErr)
	}
}

func TestRetryGetsTheFirstResultAndOtherContentAConflict(t *testing.T) {
	store := teststore.Open(t)
	k := process(store, 0)
	expectConflict := func() {
		if _, _, err := k.Begin(t.Context(), scope, envelope.Digest{2}); !errors.Is(err, ErrConflict) {
			t.Errorf("got %v", err)
		}
	}
	intent := begin(t, k, scope)
	expect(t, k, nil, ErrPending)
	expectConflict()
	complete(t, intent, answer)
	intent.Withdraw() // too late
	expect(t, process(store, 0), &answer, nil)
	expectConflict()
	if name := testkit.Must(store.RecordNames(t.Context(), Prefix+"app "))[0]; strings.Contains(name, "alice") || strings.Contains(name, "the-key") {
		t.Errorf("the record is named %q", name)
	}
}

func TestEveryPartOfTheScopeCounts(t *testing.T) {
	k := process(teststore.Open(t), 0)
	for _, change := range []func(*Scope){
		func(*Scope) {},
		func(s *Scope) { s.Caller.App = "other" },
		func(s *Scope) { s.Caller.Tenant = "" },
		func(s *Scope) { s.Caller.Subject = "" },
		func(s *Scope) { s.Caller.Tenant, s.Caller.Subject = "tenant alice", "" },
		func(s *Scope) { s.Caller.Tenant, s.Caller.Subject = "tenanta", "lice" },
		func(s *Scope) { s.Route = "/other/" },
		func(s *Scope) { s.Operation = "CancelTask" },
		func(s *Scope) { s.Key = "the-key\xfe" },
	} {
		other := scope
		change(&other)
		begin(t, k, other)
	}
}

func TestConcurrentDuplicatesGetOneIntent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := teststore.Open(t)
		var intents atomic.Int64
		var callers sync.WaitGroup
		for range 3 {
			k := process(store, time.Minute)
			k.Wait = time.Minute
			for range 10 {
				callers.Go(func() {
					if intent, got, err := k.Begin(t.Context(), scope, content); intent != nil {
						intents.Add(1)
						time.Sleep(20 * time.Millisecond)
						complete(t, intent, answer)
					} else if !reflect.DeepEqual(got, &answer) {
						t.Errorf("got %+v and %v", got, err)
					}
				})
			}
		}
		if callers.Wait(); intents.Load() != 1 {
			t.Errorf("got %d intents", intents.Load())
		}
	})
}

func TestWithdrawFreesTheKeyAndAbandonDoesNot(t *testing.T) {
	k := process(teststore.Open(t), 0)
	begin(t, k, scope).Withdraw()
	begin(t, k, scope).Abandon()
	expect(t, k, nil, ErrUnknown)

	var keyless *Intent
	keyless.Withdraw()
	keyless.Abandon()
	complete(t, keyless, answer)
}

func TestLargeResultIsNotKept(t *testing.T) {
	k := process(teststore.Open(t), 0)
	complete(t, begin(t, k, scope), Result{Status: 201, Body: make([]byte, k.MaxResult+1)})
	expect(t, k, &Result{Status: 201, NotKept: true}, nil)
}

func TestDeadHolderLeavesTheOutcomeUnknownForEver(t *testing.T) {
	for _, lease := range []time.Duration{0, 50 * time.Millisecond} {
		store := teststore.Open(t)
		silent, k := begin(t, process(store, 0), scope), process(store, lease)
		k.Wait = 100 * lease
		expect(t, k, nil, ErrUnknown)
		silent.Withdraw() // a caller has been told, so it is too late
		expect(t, process(store, time.Hour), nil, ErrUnknown)
	}
}

func TestHolderLongDeadIsFoundOutWithoutWaiting(t *testing.T) {
	store := teststore.Open(t)
	silent, k := begin(t, process(store, 0), scope), process(store, time.Minute)
	expect(t, k, nil, ErrPending)
	silent.mine.Beat -= 120
	if _, done, err := silent.swap(&silent.mine); !done {
		t.Fatal(err)
	}
	expect(t, k, nil, ErrUnknown)
	complete(t, silent, answer) // it was only slow
	expect(t, k, &answer, nil)
}

func TestHolderThatBeatsOutlivesItsLease(t *testing.T) {
	store := teststore.Open(t)
	begin(t, process(store, 30*time.Millisecond), scope)
	k := process(store, 700*time.Millisecond)
	k.Wait = time.Second
	expect(t, k, nil, ErrPending)
}
