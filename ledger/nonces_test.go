package ledger_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

var nonceRules = rules{
	"a nonce is used once for each app":       usedOnce,
	"one of many concurrent copies passes":    oneCopyPasses,
	"a lost store refuses what it might hold": lossIsAssumed,
	"without a window, nonces are left alone": visitorTakesNoNonces,
}

func expect(t *testing.T, s ledger.Store, app string, nonce byte, at time.Time, want error) {
	t.Helper()
	if err := s.UseNonce(t.Context(), app, [16]byte{nonce}, at.Unix()); !errors.Is(err, want) {
		t.Errorf("nonce %d of %s: got %v, want %v", nonce, app, err, want)
	}
}

func usedOnce(t *testing.T, b backend) {
	s, now := b.mustOpen(t, true), time.Now()
	expect(t, s, "a", 1, now.Add(-window), nil)
	expect(t, s, "b", 1, now, nil)
	expect(t, s, "a", 1, now.Add(time.Minute), ledger.ErrReplayed)
	if err := s.Close(); err != nil || s.UseNonce(t.Context(), "a", [16]byte{9}, now.Unix()) == nil {
		t.Fatalf("Close gave %v, or a closed store accepted a nonce", err)
	}
	s = b.mustOpen(t, false)
	expect(t, s, "a", 1, now, ledger.ErrReplayed)
	expect(t, s, "a", 2, now, nil)
}

func oneCopyPasses(t *testing.T, b backend) {
	s := b.mustOpen(t, true)
	var passed atomic.Int64
	var callers sync.WaitGroup
	for i := range 400 {
		callers.Go(func() {
			if s.UseNonce(t.Context(), "a", [16]byte{byte(i / 8)}, time.Now().Unix()) == nil {
				passed.Add(1)
			}
		})
	}
	if callers.Wait(); passed.Load() != 50 {
		t.Errorf("%d of 50 nonces passed", passed.Load())
	}
}

func lossIsAssumed(t *testing.T, b backend) {
	now := time.Now()
	s := b.mustOpen(t, false)
	for nonce := range byte(32) {
		expect(t, s, "a", nonce, now.Add(window), ledger.ErrForgotten)
		expect(t, s, "a", nonce, time.Now().Add(window+time.Minute), nil)
	}
}

func visitorTakesNoNonces(t *testing.T, b backend) {
	visitor, ahead := testkit.Must(b.visit()), time.Now().Add(window)
	if err := visitor.UseNonce(t.Context(), "a", [16]byte{1}, ahead.Unix()); err == nil {
		t.Error("it took one")
	}
	is(t, visitor.Close(), nil)
	expect(t, b.mustOpen(t, false), "a", 2, ahead, ledger.ErrForgotten) // the loss counts from here
}
