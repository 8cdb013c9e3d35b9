package fuzz

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/ledger"
)

var errInjected = errors.New("an injected fault")

// A fault fails the nth call of a kind, counting from 1.
type fault struct {
	kind string
	nth  int
	// applied lets the call take effect first. lasting fails every later call too.
	applied, lasting bool
}

func (f fault) String() string {
	return fmt.Sprintf("%s.%d,applied=%t,lasting=%t", f.kind, f.nth, f.applied, f.lasting)
}

// A faultyStore wraps each call that a gateway makes for a task and that can fail.
type faultyStore struct {
	ledger.Store
	fault
	struck context.Context // ends at the fault
	strike context.CancelFunc

	mu    sync.Mutex
	calls map[string]int
}

func newFaultyStore(f fault) *faultyStore {
	s := &faultyStore{fault: f, calls: map[string]int{}}
	s.struck, s.strike = context.WithCancel(context.Background())
	return s
}

func (s *faultyStore) counts() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.calls)
}

func (s *faultyStore) judge(kind string) (applies, fails bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls[kind]++; kind == s.kind && s.calls[kind] == s.nth {
		s.strike()
		return s.applied, true
	}
	down := s.lasting && s.struck.Err() != nil
	return !down, down
}

func try[T any](s *faultyStore, kind string, call func() (T, error)) (result T, err error) {
	applies, fails := s.judge(kind)
	if !fails {
		return call()
	}
	if applies {
		_, _ = call()
	}
	return result, errInjected
}

func (s *faultyStore) do(kind string, call func() error) error {
	_, err := try(s, kind, func() (any, error) { return nil, call() })
	return err
}

func (s *faultyStore) UseNonce(ctx context.Context, app string, nonce [16]byte, timestamp int64) error {
	return s.do("UseNonce", func() error { return s.Store.UseNonce(ctx, app, nonce, timestamp) })
}

func (s *faultyStore) Acquire(ctx context.Context, name string, writer ledger.Epoch, lease time.Duration, expires time.Time) (ledger.Log, error) {
	return try(s, "Acquire", func() (ledger.Log, error) { return s.Store.Acquire(ctx, name, writer, lease, expires) })
}

func (s *faultyStore) Renew(ctx context.Context, name string, writer ledger.Epoch, lease time.Duration) error {
	return s.do("Renew", func() error { return s.Store.Renew(ctx, name, writer, lease) })
}

func (s *faultyStore) Append(ctx context.Context, change *ledger.Change) error {
	return s.do("Append", func() error { return s.Store.Append(ctx, change) })
}

func (s *faultyStore) Read(ctx context.Context, name string, after envelope.Cursor, limit int) (ledger.Log, []ledger.Entry, error) {
	var entries []ledger.Entry
	log, err := try(s, "Read", func() (log ledger.Log, err error) {
		log, entries, err = s.Store.Read(ctx, name, after, limit)
		return log, err
	})
	if err != nil {
		entries = nil
	}
	return log, entries, err
}

func (s *faultyStore) Orphans(ctx context.Context) ([]string, error) {
	return try(s, "Orphans", func() ([]string, error) { return s.Store.Orphans(ctx) })
}

// table keeps the polls of one record from shifting the count of another's calls.
func table(record string) string {
	first, _, _ := strings.Cut(record, " ")
	return first
}

func (s *faultyStore) Record(ctx context.Context, name string) (ledger.Record, error) {
	return try(s, "Record."+table(name), func() (ledger.Record, error) { return s.Store.Record(ctx, name) })
}

func (s *faultyStore) Swap(ctx context.Context, name string, old []byte, next ledger.Record) ([]byte, error) {
	return try(s, "Swap."+table(name), func() ([]byte, error) { return s.Store.Swap(ctx, name, old, next) })
}

func (s *faultyStore) Draw(ctx context.Context, name string, bucket ledger.Bucket, want int) (got int, wait time.Duration, err error) {
	got, err = try(s, "Draw", func() (got int, err error) {
		got, wait, err = s.Store.Draw(ctx, name, bucket, want)
		return got, err
	})
	return got, wait, err
}

func (s *faultyStore) Occupy(ctx context.Context, name string, claim ledger.Claim) (int, error) {
	return try(s, "Occupy", func() (int, error) { return s.Store.Occupy(ctx, name, claim) })
}
