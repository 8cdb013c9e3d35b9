package ledger_test

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
)

const window = 5 * time.Minute

type store interface {
	ledger.Nonces
	io.Closer
}

// A backend is where a store's data lives.
type backend struct {
	open func(firstStart bool) (store, error)
	wipe func()
}

func pebbleBackend(t *testing.T) backend {
	dir := t.TempDir()
	return backend{
		open: func(firstStart bool) (store, error) {
			return pebblestore.Open(dir, pebblestore.Options{Window: window, FirstStart: firstStart, Logger: new(testkit.Log).Logger()})
		},
		wipe: func() { _ = os.RemoveAll(dir) },
	}
}

func redisBackend(options redisstore.Options, servers ...*testkit.Redis) backend {
	options.Window, options.Logger, options.Timeout = window, new(testkit.Log).Logger(), 10*time.Second
	return backend{
		open: func(firstStart bool) (store, error) {
			options.FirstStart = firstStart
			return redisstore.Open(options)
		},
		wipe: func() {
			for _, server := range servers {
				server.CLI("flushall")
			}
		},
	}
}

func TestEveryStoreKeepsTheContract(t *testing.T) {
	for name, start := range map[string]func(*testing.T) backend{
		"Pebble": pebbleBackend,
		"Redis": func(t *testing.T) backend {
			server := testkit.StartRedis(t, testkit.Durable)
			return redisBackend(redisstore.Options{Addresses: []string{server.Address}}, server)
		},
		"Redis without persistence": func(t *testing.T) backend {
			server := testkit.StartRedis(t)
			return redisBackend(redisstore.Options{Addresses: []string{server.Address}, AllowUnsafe: true}, server)
		},
		"Redis Cluster": func(t *testing.T) backend {
			nodes := testkit.StartCluster(t)
			return redisBackend(redisstore.Options{Addresses: []string{nodes[0].Address}, WaitForReplicas: 1}, nodes[:3]...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := start(t)
			for name, rule := range map[string]func(*testing.T, backend){
				"a nonce is used once for each app":       usedOnce,
				"one of many concurrent copies passes":    oneCopyPasses,
				"a lost store refuses what it might hold": lossIsAssumed,
			} {
				b.wipe()
				t.Run(name, func(t *testing.T) { rule(t, b) })
			}
		})
	}
}

func (b backend) mustOpen(t *testing.T, firstStart bool) store {
	s := testkit.Must(b.open(firstStart))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func expect(t *testing.T, s store, app string, nonce byte, at time.Time, want error) {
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
