package ledger_test

import (
	"errors"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
)

const window = 5 * time.Minute

type rules = map[string]func(*testing.T, backend)

// A backend is where a store's data lives.
type backend struct {
	open   func(firstStart bool) (ledger.Store, error)
	visit  func() (ledger.Store, error) // without a window, as the ledger commands do
	wipe   func()
	shared bool // by several processes at a time
}

func pebbleBackend(t *testing.T) backend {
	dir := t.TempDir()
	return backend{
		open: func(firstStart bool) (ledger.Store, error) {
			return pebblestore.Open(dir, pebblestore.Options{Window: window, FirstStart: firstStart, Logger: new(testkit.Log).Logger()})
		},
		visit: func() (ledger.Store, error) { return pebblestore.Open(dir, pebblestore.Options{}) },
		wipe:  func() { _ = os.RemoveAll(dir) },
	}
}

func redisBackend(options redisstore.Options, servers ...*testkit.Redis) backend {
	options.Window, options.Logger, options.Timeout = window, new(testkit.Log).Logger(), 10*time.Second
	options.Account = redisstore.Account{Username: "gateway", Password: "the-password"}
	return backend{
		shared: true,
		open: func(firstStart bool) (ledger.Store, error) {
			options.FirstStart = firstStart
			return redisstore.Open(options)
		},
		visit: func() (ledger.Store, error) {
			options := options
			options.Window, options.FirstStart = 0, false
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
			server := testkit.StartRedis(t, testkit.Durable, testkit.GatewayUser)
			return redisBackend(redisstore.Options{Addresses: []string{server.Address}}, server)
		},
		"Redis without persistence": func(t *testing.T) backend {
			server := testkit.StartRedis(t, testkit.GatewayUser)
			return redisBackend(redisstore.Options{Addresses: []string{server.Address}, AllowUnsafe: true}, server)
		},
		"Redis Cluster": func(t *testing.T) backend {
			nodes := testkit.StartCluster(t)
			return redisBackend(redisstore.Options{Addresses: []string{nodes[0].Address}, WaitForReplicas: 1}, nodes[:3]...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := start(t)
			for _, need := range []rules{nonceRules, logRules, leaseRules, recordRules, quotaRules} {
				for name, rule := range need {
					b.wipe()
					t.Run(name, func(t *testing.T) { rule(t, b) })
				}
			}
		})
	}
}

// timed runs a rule on synctest's clock, unless a server keeps the time. The rule must have one writer:
// Pebble pauses between crowded syncs, and that clock stands still while anyone waits for a key's mutex.
func timed(rule func(*testing.T, backend)) func(*testing.T, backend) {
	return func(t *testing.T, b backend) {
		if b.shared {
			rule(t, b)
		} else {
			synctest.Test(t, func(t *testing.T) { rule(t, b) })
		}
	}
}

func (b backend) mustOpen(t *testing.T, firstStart bool) ledger.Store {
	s := testkit.Must(b.open(firstStart))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// listed returns a check of a call that lists names.
func listed(t *testing.T, want ...string) func([]string, error) {
	return func(got []string, err error) {
		t.Helper()
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %q and %v, want %q", got, err, want)
		}
	}
}

// later is a time that every store keeps exactly.
func later(d time.Duration) time.Time { return time.UnixMilli(time.Now().Add(d).UnixMilli()) }

// oddNames are in order. They hold the syntax of each store's keys and patterns.
var oddNames = []string{" ", "*", "/a2a/ t", "/a2a/ t 1", "/a2a/ t1", "?", "[a-z]", `\`, "a", "a}:log:b", "{0}:due", "{}", "}", "~"}
