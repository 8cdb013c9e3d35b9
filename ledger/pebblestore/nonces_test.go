package pebblestore

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/ledger"
)

const window = 5 * time.Minute

func open(t *testing.T, dir string, firstStart bool) *Store {
	t.Helper()
	s, err := Open(dir, Options{Window: window, FirstStart: firstStart, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func expect(t *testing.T, s *Store, app string, nonce byte, at time.Time, want error) {
	t.Helper()
	if err := s.UseNonce(t.Context(), app, [16]byte{nonce}, at.Unix()); !errors.Is(err, want) {
		t.Errorf("nonce %d of %s: got %v, want %v", nonce, app, err, want)
	}
}

func TestNonceIsUsedOncePerApp(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	s := open(t, dir, true)
	expect(t, s, "a", 1, now, nil)
	expect(t, s, "b", 1, now, nil)
	expect(t, s, "a", 1, now.Add(time.Minute), ledger.ErrReplayed)
	if err := s.Close(); err != nil || s.UseNonce(t.Context(), "a", [16]byte{9}, now.Unix()) == nil {
		t.Fatalf("Close gave %v, or a closed store accepted a nonce", err)
	}
	s = open(t, dir, false)
	expect(t, s, "a", 1, now, ledger.ErrReplayed)
	expect(t, s, "a", 2, now, nil)
}

func TestOneOfManyConcurrentCopiesPasses(t *testing.T) {
	s := open(t, t.TempDir(), true)
	var passed atomic.Int64
	var callers sync.WaitGroup
	for i := range 800 {
		callers.Go(func() {
			if s.UseNonce(t.Context(), "a", [16]byte{byte(i / 16)}, time.Now().Unix()) == nil {
				passed.Add(1)
			}
		})
	}
	if callers.Wait(); passed.Load() != 50 {
		t.Errorf("%d of 50 nonces passed", passed.Load())
	}
}

func TestSweptNoncesStayRefusedWhenTheClockGoesBack(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	s := open(t, dir, true)
	expect(t, s, "a", 1, now, nil)
	expect(t, s, "a", 2, now.Add(window), nil)
	if err := errors.Join(s.sweep(t.Context(), now.Add(2*window)), s.sweep(t.Context(), now), s.Close()); err != nil {
		t.Fatal(err)
	}
	s = open(t, dir, false)
	expect(t, s, "a", 1, now, ledger.ErrForgotten)
	expect(t, s, "a", 2, now.Add(window), ledger.ErrReplayed)
}

func TestLostStoreRefusesAllItMightHaveAccepted(t *testing.T) {
	now := time.Now()
	s := open(t, t.TempDir(), false)
	expect(t, s, "a", 1, now.Add(window), ledger.ErrForgotten)
	expect(t, s, "a", 2, time.Now().Add(window+2*time.Second), nil)
}

func TestLaterFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, true)
	if err := errors.Join(s.put([]byte(keyVersion), formatVersion+1), s.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(dir, Options{}); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}
