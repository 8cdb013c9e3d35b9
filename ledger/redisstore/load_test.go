package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// underLoad makes every kind of call before, during and after the work. None may
// fail, and none is repeated.
func underLoad(t *testing.T, s *store, work func()) {
	t.Helper()
	var rounds atomic.Int64
	var callers sync.WaitGroup
	running, stop := context.WithCancel(t.Context())
	defer callers.Wait()
	defer stop()
	for range 4 {
		callers.Go(func() {
			for ; running.Err() == nil; time.Sleep(5 * time.Millisecond) {
				is(t, everyCall(t, s), nil)
				rounds.Add(1)
			}
		})
	}
	awaitRounds := func() {
		before := rounds.Load()
		testkit.Eventually(t, "the calls go on", func() bool { return rounds.Load() > before+8 })
	}
	awaitRounds()
	work()
	awaitRounds()
	t.Logf("%d rounds of calls", rounds.Load())
}

// everyCall also fails if a script runs twice: the nonce would be a replay, and the bucket empty.
func everyCall(t *testing.T, s *store) (err error) {
	ctx, expires, w := t.Context(), time.Now().Add(time.Hour), &writer{t: t, s: s, name: rand.Text()}
	var nonce [16]byte
	_, _ = rand.Read(nonce[:])
	if w.head, err = s.Acquire(ctx, w.name, w.epoch, time.Hour, expires); err != nil {
		return err
	}
	tokens, _, drawErr := s.Draw(ctx, w.name, ledger.Bucket{Rate: 0.001, Size: 1}, 1)
	places, occupyErr := s.Occupy(ctx, w.name, ledger.Claim{Holder: "a", Serial: 1, More: 1, Limit: 1, Lease: time.Hour})
	_, swapErr := s.Swap(ctx, w.name, nil, ledger.Record{Value: []byte(w.name), Expires: expires})
	record, recordErr := s.Record(ctx, w.name)
	_, orphansErr := s.Orphans(ctx)
	err = errors.Join(drawErr, occupyErr, swapErr, recordErr, orphansErr, s.UseNonce(ctx, "a", nonce, time.Now().Unix()),
		w.add(), s.Renew(ctx, w.name, w.epoch, time.Hour), w.read(envelope.Cursor{}))
	if err == nil && (tokens != 1 || places != 1 || string(record.Value) != w.name) {
		return fmt.Errorf("got %d tokens, %d places and the record %q", tokens, places, record.Value)
	}
	return err
}
