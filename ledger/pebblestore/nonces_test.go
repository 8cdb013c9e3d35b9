package pebblestore

import (
	"errors"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

const window = 5 * time.Minute

func open(t *testing.T, dir string, firstStart bool) *store {
	t.Helper()
	s, err := Open(dir, Options{Window: window, FirstStart: firstStart, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s.(*store)
}

func expect(t *testing.T, s *store, nonce byte, at time.Time, want error) {
	t.Helper()
	if err := s.UseNonce(t.Context(), "a", [16]byte{nonce}, at.Unix()); !errors.Is(err, want) {
		t.Errorf("nonce %d: got %v, want %v", nonce, err, want)
	}
}

func TestSweptNoncesStayRefusedWhenTheClockGoesBack(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	s := open(t, dir, true)
	expect(t, s, 1, now, nil)
	expect(t, s, 2, now.Add(window), nil)
	if err := errors.Join(s.sweepNonces(t.Context(), now.Add(2*window)), s.sweepNonces(t.Context(), now), s.Close()); err != nil {
		t.Fatal(err)
	}
	s = open(t, dir, false)
	expect(t, s, 1, now, ledger.ErrForgotten)
	expect(t, s, 2, now.Add(window), ledger.ErrReplayed)
}

func TestLaterFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, true)
	if err := errors.Join(s.put(keyVersion, number(formatVersion+1)), s.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(dir, Options{}); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}

func TestNoncesOutlastAStoreWithoutAWindow(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	s := open(t, dir, true)
	expect(t, s, 1, now, nil)
	is(t, s.Close(), nil)
	s = testkit.Must(Open(dir, Options{})).(*store)
	is(t, errors.Join(s.sweepNonces(t.Context(), now.Add(window)), s.Close()), nil)
	s = open(t, dir, false)
	expect(t, s, 1, now, ledger.ErrReplayed)
	expect(t, s, 2, now, nil)
}

func TestAReservedNonceIsOnDiskOnceAwaited(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	s := open(t, dir, true)
	first := testkit.Must(s.ReserveNonce("a", [16]byte{1}, now.Unix()))
	testkit.Must(s.ReserveNonce("a", [16]byte{2}, now.Unix()))
	_, err := s.ReserveNonce("a", [16]byte{1}, now.Unix())
	is(t, err, ledger.ErrReplayed)
	is(t, s.AwaitNonce(first), nil)

	killed := t.TempDir() // has what had left the process
	is(t, os.CopyFS(killed, os.DirFS(dir)), nil)
	late := testkit.Must(s.ReserveNonce("a", [16]byte{3}, now.Unix()))
	is(t, s.Close(), nil)
	if s.AwaitNonce(first) != nil || s.AwaitNonce(late) == nil {
		t.Error("a closed store vouches for other nonces than it had synced")
	}
	s = open(t, killed, false)
	expect(t, s, 1, now, ledger.ErrReplayed)
	expect(t, s, 2, now, ledger.ErrReplayed)
}
