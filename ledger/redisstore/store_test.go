package redisstore

import (
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

const window = 5 * time.Minute

var restricted = Account{"gateway", "the-password"}

func tryOpen(t *testing.T, server *testkit.Redis, options Options) (*store, error) {
	options.Addresses, options.Window, options.FirstStart, options.Logger = []string{server.Address}, window, true, new(testkit.Log).Logger()
	s, err := Open(options)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = s.Close() })
	return s.(*store), nil
}

func open(t *testing.T, server *testkit.Redis, options Options) *store {
	return testkit.Must(tryOpen(t, server, options))
}

// A request is dated as late as a gateway would accept, the hardest case after a loss.
type request struct {
	nonce [16]byte
	at    int64
}

// fresh returns a request for each shard.
func fresh() (requests []request) {
	for shard := range byte(nonceShards) {
		r := request{at: time.Now().Add(window).Unix()}
		_, _ = rand.Read(r.nonce[:])
		r.nonce[0] = shard
		requests = append(requests, r)
	}
	return requests
}

// settle retries each request while Redis is out of reach, and requires one of the verdicts.
func settle(t *testing.T, s *store, requests []request, want ...error) {
	t.Helper()
	for _, r := range requests {
		var err error
		testkit.Eventually(t, "Redis gives a verdict", func() bool {
			err = s.UseNonce(t.Context(), "a", r.nonce, r.at)
			return slices.Contains(verdicts, err)
		})
		if !slices.Contains(want, err) {
			t.Fatalf("shard %d: got %v, want %v", r.nonce[0], err, want)
		}
	}
}

// accepted waits until every shard takes new requests, and returns some that were taken.
func accepted(t *testing.T, s *store) (requests []request) {
	t.Helper()
	testkit.Eventually(t, "every shard takes new requests", func() bool {
		requests = fresh()
		return !slices.ContainsFunc(requests, func(r request) bool { return s.UseNonce(t.Context(), "a", r.nonce, r.at) != nil })
	})
	return requests
}

func TestUnsafeSettingsAreRefusedAtStartAndLater(t *testing.T) {
	server := testkit.StartRedis(t, testkit.Durable)
	s := open(t, server, Options{})
	for _, change := range [][3]string{{"appendfsync", "everysec", "always"}, {"maxmemory-policy", "allkeys-lru", "noeviction"}, {"appendonly", "no", "yes"}} {
		server.CLI("config", "set", change[0], change[1])
		if _, err := tryOpen(t, server, Options{}); err == nil || !strings.Contains(err.Error(), change[0]+` is "`+change[1]) {
			t.Errorf("got %v", err)
		}
		s.audit(t.Context())
		if r := fresh()[0]; s.UseNonce(t.Context(), "a", r.nonce, r.at) == nil {
			t.Errorf("an open store went on with %v", change[:2])
		}
		server.CLI("config", "set", change[0], change[2])
		s.audit(t.Context())
		accepted(t, s)
	}
}

func TestCrashOfADurableServerCostsNothing(t *testing.T) {
	server := testkit.StartRedis(t, testkit.Durable)
	s := open(t, server, Options{})
	before, written := accepted(t, s), startWriting(t, s)
	server.Kill()
	if r := fresh()[0]; s.UseNonce(t.Context(), "a", r.nonce, r.at) == nil {
		t.Error("accepted a nonce with Redis down")
	}
	server.Start()
	settle(t, s, before, ledger.ErrReplayed)
	accepted(t, s)
	written.expectWhole()
}

func prepareRollback(server *testkit.Redis) (rollBack func()) {
	replica := server.StartReplica()
	replica.CLI("replicaof", "no", "one")
	return func() {
		server.CLI("replicaof", "127.0.0.1", replica.Port)
		server.Await("master_link_status:up", "info")
		server.CLI("replicaof", "no", "one")
	}
}

func TestLossesLetNoOldRequestThrough(t *testing.T) {
	// Each case returns what loses all that comes after it, but not all that came before.
	for name, prepare := range map[string]func(*testkit.Redis) (lose func()){
		"wipe": func(server *testkit.Redis) func() { return func() { server.CLI("flushall") } },
		"restart from a snapshot": func(server *testkit.Redis) func() {
			server.CLI("save")
			return func() { server.Kill(); server.Start() }
		},
		"restore from a backup": func(server *testkit.Redis) func() {
			backup := server.Backup()
			return func() { server.Restore(backup) }
		},
		"rollback by a stale replica": prepareRollback,
		"rollback whose traces are cleared": func(server *testkit.Redis) func() {
			rollBack := prepareRollback(server)
			return func() {
				server.CLI("acl", "setuser", "gateway", "-evalsha") // so that no sweep sees them first
				rollBack()
				server.FreeBacklog()
				server.CLI("config", "resetstat")
				server.CLI("acl", "setuser", "gateway", "+evalsha")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testkit.StartRedis(t, testkit.GatewayUser)
			s := open(t, server, Options{AllowUnsafe: true, Account: restricted})
			w := acquire(t, s, "task")
			is(t, w.add(), nil)
			lose := prepare(server)
			lost := accepted(t, s)
			is(t, w.add(), nil)
			lose()
			settle(t, s, lost, ledger.ErrForgotten)
			w.expectNoFork()
		})
	}
}

func TestWriteThatNoReplicaConfirmsFails(t *testing.T) {
	t.Parallel()
	server := testkit.StartRedis(t, testkit.Durable)
	replica := server.StartReplica(testkit.Durable)
	s := open(t, server, Options{WaitForReplicas: 1, Timeout: time.Second})
	accepted(t, s)
	w := acquire(t, s, "task")
	is(t, errors.Join(w.add(), w.read(envelope.Cursor{})), nil) // so that the server knows the scripts
	testkit.Must(s.Swap(t.Context(), "r", nil, ledger.Record{}))
	replica.Kill()
	r, record := fresh()[0], ledger.Record{Value: []byte("v"), Expires: time.Now().Add(time.Hour)}
	swap := func() error { _, err := s.Swap(t.Context(), "r", nil, record); return err }
	for i, call := range []func() error{
		func() error { return s.UseNonce(t.Context(), "a", r.nonce, r.at) },
		w.add, func() error { return w.read(envelope.Cursor{}) }, // nobody may see what only the primary has
		swap, swap,
	} {
		if err := call(); err == nil || !strings.Contains(err.Error(), "0 of 1 replicas") {
			t.Errorf("call %d: got %v", i, err)
		}
	}
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	primary := testkit.StartRedis(t, testkit.Durable, testkit.GatewayUser)
	replica := primary.StartReplica(testkit.Durable, testkit.GatewayUser)
	sentinel := testkit.StartRedis(t, "sentinel monitor bank 127.0.0.1 "+primary.Port+" 1", "sentinel down-after-milliseconds bank 1500", "sentinel failover-timeout bank 3000")
	sentinel.Await("master-link-status\nok", "sentinel", "replicas", "bank")
	if _, err := tryOpen(t, sentinel, Options{SentinelMaster: "bank"}); err == nil || !strings.Contains(err.Error(), "a failover loses writes") {
		t.Errorf("without waiting for the replica: %v", err)
	}
	s := open(t, sentinel, Options{SentinelMaster: "bank", WaitForReplicas: 1, Account: restricted})
	before, written := accepted(t, s), startWriting(t, s)

	primary.Kill()
	replica.Await("role:master", "info")
	replica.StartReplica(testkit.Durable)
	settle(t, s, before, ledger.ErrReplayed)
	accepted(t, s)
	written.expectWhole()
}

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	nodes := testkit.StartCluster(t)
	s := open(t, nodes[1], Options{WaitForReplicas: 1, Account: restricted})
	before := accepted(t, s)
	if nodes[0].CLI("dbsize") == "0\n" {
		t.Fatal("the node that is to fail holds no shard")
	}

	written := startWriting(t, s)
	nodes[0].Kill()
	if names, err := s.LogNames(t.Context()); err == nil {
		t.Errorf("%d logs were listed without a primary", len(names))
	}
	testkit.Eventually(t, "a replica takes over", func() bool {
		return slices.ContainsFunc(nodes[3:], func(node *testkit.Redis) bool { return strings.Contains(node.CLI("info"), "role:master") })
	})
	nodes[0].Start()
	settle(t, s, before, ledger.ErrReplayed)
	accepted(t, s)
	written.expectWhole()
}

func TestRestartThatDropsTheLogIsALossWhateverWasAudited(t *testing.T) {
	for name, c := range map[string]struct{ file, running string }{
		"safe only until the restart":  {"no", "yes"},
		"lossy only until the restart": {"yes", "no"},
	} {
		t.Run(name, func(t *testing.T) {
			server := testkit.StartRedis(t, "appendfsync always", "appendonly "+c.file)
			server.CLI("config", "set", "appendonly", "yes")
			server.Await("aof_rewrite_in_progress:0", "info")
			s := open(t, server, Options{AllowUnsafe: true})
			server.CLI("save")
			server.CLI("config", "set", "appendonly", c.running)
			s.audit(t.Context())
			lost := accepted(t, s)
			server.Kill()
			server.Start()
			if c.file == "yes" {
				s.audit(t.Context())
			}
			settle(t, s, lost, ledger.ErrForgotten)
		})
	}
}

func TestSweepFreesAFullServerAndSweptNoncesStayRefused(t *testing.T) {
	server := testkit.StartRedis(t, testkit.Durable)
	s, old := open(t, server, Options{}), fresh()
	for i := range old {
		old[i].at = time.Now().Add(-window).Unix()
	}
	settle(t, s, old, nil)
	if err := s.sweep(t.Context(), time.Now().Add(8*time.Hour), false); err != nil {
		t.Fatal(err)
	}
	settle(t, s, old, ledger.ErrReplayed) // a gateway with a fast clock swept nothing

	server.CLI("config", "set", "maxmemory", "1")
	shorter := s.options
	shorter.Window = time.Second
	if err := testkit.Must(Open(shorter)).Close(); err != nil {
		t.Fatal(err)
	}
	server.CLI("config", "set", "maxmemory", "0")
	settle(t, s, old, ledger.ErrForgotten)
}

func TestLaterFormatIsRefused(t *testing.T) {
	server := testkit.StartRedis(t, testkit.Durable)
	server.CLI("zadd", "qifeng:nonces:3", "-2", "!format")
	for _, window := range []time.Duration{window, 0} {
		if s, err := Open(Options{Addresses: []string{server.Address}, Window: window, Logger: new(testkit.Log).Logger()}); err == nil {
			t.Errorf("it opens with a window of %v", window)
			_ = s.Close()
		} else if !strings.Contains(err.Error(), "format 2") {
			t.Errorf("got %v", err)
		}
	}
}
