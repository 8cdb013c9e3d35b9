package totals

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/test/teststore"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
)

var alice = identity.Principal{App: "erp", Subject: "alice"}

func bookOn(records ledger.Records, zone *time.Location) *Book {
	return New(Rows{Records: records, Vault: vault.New(vault.Key{1})}, zone, failingWith(nil))
}

func failingWith(err error) Journal {
	return func(Move) func() error { return func() error { return err } }
}

func charge(b *Book, who identity.Principal, currency, sum, limit string) (*Charge, error) {
	s, _ := money.Parse(sum)
	l, _ := money.Parse(limit)
	return b.Charge(context.Background(), who, currency, s, l)
}

func TestGatewaysTogetherKeepToTheTotal(t *testing.T) {
	pebble, redis := teststore.Open(t), testkit.StartRedis(t, testkit.Durable)
	for name, open := range map[string]func() ledger.Store{
		"pebble": func() ledger.Store { return pebble },
		"redis": func() ledger.Store {
			s := testkit.Must(redisstore.Open(redisstore.Options{Addresses: []string{redis.Address}, Timeout: 20 * time.Second, Logger: new(testkit.Log).Logger()}))
			t.Cleanup(func() { _ = s.Close() })
			return s
		},
	} {
		var passed atomic.Int64
		var callers sync.WaitGroup
		for range 3 {
			b := bookOn(open(), time.UTC)
			for i := range 40 {
				callers.Go(func() {
					switch c, err := charge(b, alice, "CNY", "0.1", "5"); {
					case err == nil && i%10 == 0:
						c.Refund()
						c.Refund()
					case err == nil:
						passed.Add(1)
					case !errors.Is(err, ErrExceeded):
						t.Error(err)
					}
				})
			}
		}
		callers.Wait()
		for b := bookOn(open(), time.UTC); passed.Load() <= 50; passed.Add(1) { // what late refunds have left
			if _, err := charge(b, alice, "CNY", "0.1", "5"); err != nil {
				break
			}
		}
		if passed.Load() != 50 {
			t.Errorf("%s: %d tenths passed under a total of 5", name, passed.Load())
		}
	}
}

func TestEachCallerCurrencyAndDayHasItsOwnTotal(t *testing.T) {
	store := teststore.Open(t)
	b, tomorrow := bookOn(store, time.FixedZone("", -12*3600)), bookOn(store, time.FixedZone("", 12*3600))
	testkit.Must(charge(b, alice, "CNY", "10", "10"))
	if _, err := charge(b, alice, "CNY", "0.000000000000000001", "10"); !errors.Is(err, ErrExceeded) {
		t.Errorf("got %v", err)
	}
	testkit.Must(charge(b, alice, "USD", "10", "10"))
	testkit.Must(charge(b, identity.Principal{App: "erp", Tenant: "other", Subject: "alice"}, "CNY", "10", "10"))
	testkit.Must(charge(tomorrow, alice, "CNY", "10", "10"))
	if len(b.accounts) > 0 {
		t.Errorf("%d accounts are kept in memory", len(b.accounts))
	}
}

// A doubtfulStore applies a write, and then fails until it is mended.
type doubtfulStore struct {
	ledger.Records
	armed, down atomic.Bool
}

var errDown = errors.New("down")

func (s *doubtfulStore) Swap(ctx context.Context, name string, old []byte, next ledger.Record) ([]byte, error) {
	if s.down.Load() {
		return nil, errDown
	}
	standing, err := s.Records.Swap(ctx, name, old, next)
	if s.armed.Swap(false) {
		s.down.Store(true)
		return nil, errDown
	}
	return standing, err
}

func TestOutageLeavesNoRefusedCallCharged(t *testing.T) {
	store := &doubtfulStore{Records: teststore.Open(t)}
	b, other := bookOn(store, time.UTC), bookOn(store.Records, time.UTC)
	testkit.Must(charge(b, alice, "CNY", "1", "10"))
	unsent := testkit.Must(charge(b, alice, "CNY", "2", "10"))
	store.armed.Store(true)
	if _, err := charge(b, alice, "CNY", "4", "10"); !errors.Is(err, errDown) {
		t.Fatalf("got %v", err)
	}
	unsent.Refund()
	store.down.Store(false)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { b.Run(ctx) })
	defer running.Wait()
	defer stop()
	testkit.Eventually(t, "room for the other 9", func() bool {
		_, err := charge(other, alice, "CNY", "9", "10")
		return err == nil
	})
	if _, err := charge(b, alice, "CNY", "0.01", "10"); !errors.Is(err, ErrExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestReplayOfAnyTailGivesTheTotalThoughTheLedgerWentBack(t *testing.T) {
	var moves []Move
	b := bookOn(teststore.Open(t), time.UTC)
	b.journal = func(m Move) func() error {
		moves = append(moves, m)
		return failingWith(nil)(m)
	}
	testkit.Must(charge(b, alice, "CNY", "1", "100"))
	unsent := testkit.Must(charge(b, alice, "CNY", "2", "100"))
	testkit.Must(charge(b, alice, "CNY", "4", "100"))
	b.rows.Records = teststore.Open(t)
	unsent.Refund()
	testkit.Must(charge(b, alice, "CNY", "8", "100"))
	for from := range 3 {
		replay := Replay{}
		for _, m := range moves[from:] {
			if err := replay.Add(m); err != nil {
				t.Fatal(err)
			}
		}
		name := moves[0].Record
		if lacked := testkit.Must(Merge(t.Context(), b.rows, name, replay[name])); lacked != (from == 0) || replay[name].total().String() != "13" {
			t.Errorf("from move %d: got %v, and lacked is %v", from, replay, lacked)
		}
	}
}

func TestChargeThatTheJournalLacksIsRefunded(t *testing.T) {
	b := bookOn(teststore.Open(t), time.UTC)
	b.journal = failingWith(errDown)
	if _, err := charge(b, alice, "CNY", "10", "10"); !errors.Is(err, errDown) {
		t.Errorf("got %v", err)
	}
	b.journal = failingWith(nil)
	testkit.Must(charge(b, alice, "CNY", "10", "10"))
}
