package redisstore

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// A migration takes one slot through the steps of "redis-cli --cluster reshard", one at a time.
type migration struct {
	t        *testing.T
	slot     string
	from, to *testkit.Redis
}

func ownerOf(key string, primaries []*testkit.Redis) *testkit.Redis {
	return primaries[slices.IndexFunc(primaries, func(node *testkit.Redis) bool { return !strings.Contains(node.CLI("exists", key), "MOVED") })]
}

func beginMigration(t *testing.T, key string, primaries []*testkit.Redis, to *testkit.Redis) migration {
	m := migration{t, strings.TrimSpace(to.CLI("cluster", "keyslot", key)), ownerOf(key, primaries), to}
	m.step(to, "cluster", "setslot", m.slot, "importing", m.from.ID())
	m.step(m.from, "cluster", "setslot", m.slot, "migrating", to.ID())
	return m
}

func (m migration) step(node *testkit.Redis, command ...string) {
	if output := node.CLI(command...); output != "OK\n" {
		m.t.Fatal(command, output)
	}
}

func (m migration) move(keys ...string) {
	m.step(m.from, append([]string{"migrate", "127.0.0.1", m.to.Port, "", "0", "5000", "keys"}, keys...)...)
}

func (m migration) moveAll() {
	for {
		keys := strings.TrimSpace(m.from.CLI("cluster", "getkeysinslot", m.slot, "10"))
		if keys == "" {
			return
		}
		m.move(strings.Split(keys, "\n")...)
	}
}

func (m migration) finish() {
	for _, node := range []*testkit.Redis{m.to, m.from} {
		m.step(node, "cluster", "setslot", m.slot, "node", m.to.ID())
	}
}

func TestResharding(t *testing.T) {
	t.Parallel()
	nodes := testkit.StartCluster(t)
	newcomer, itsReplica := testkit.Grow(nodes)
	s := open(t, nodes[0], Options{WaitForReplicas: 1, Account: restricted})
	before := accepted(t, s)
	use := func() error { r := fresh()[0]; return s.UseNonce(t.Context(), "a", r.nonce, r.at) }

	t.Run("a write waits while its slot has no owner", func(t *testing.T) {
		slot := strings.TrimSpace(nodes[0].CLI("cluster", "keyslot", "qifeng:nonces:0"))
		owner := ownerOf("qifeng:nonces:0", nodes[:3])
		owner.Await("OK", "cluster", "delslots", slot)
		used := make(chan error)
		go func() { used <- use() }()
		owner.Await("errorstat_CLUSTERDOWN", "info", "errorstats")
		owner.Await("OK", "cluster", "addslots", slot)
		is(t, <-used, nil)
	})

	t.Run("a script is followed to a new node, and confirmed there", func(t *testing.T) {
		m := beginMigration(t, "qifeng:nonces:0", nodes[:3], newcomer)
		defer m.finish()
		m.move("qifeng:nonces:0")
		is(t, use(), nil)
		settle(t, s, before, ledger.ErrReplayed)

		itsReplica.CLI("client", "pause", "60000", "write")
		r := fresh()[0]
		if err := s.UseNonce(t.Context(), "a", r.nonce, r.at); err == nil || !strings.Contains(err.Error(), "0 of 1 replicas") {
			t.Errorf("with the new node's replica silent: %v", err)
		}
		itsReplica.CLI("client", "unpause")
		settle(t, s, []request{r}, ledger.ErrReplayed)

		newcomer.CLI("config", "set", "appendfsync", "everysec")
		s.audit(t.Context())
		if err := use(); err == nil || !strings.Contains(err.Error(), `appendfsync is "everysec"`) {
			t.Errorf("with the new node unsafe: %v", err)
		}
		newcomer.CLI("config", "set", "appendfsync", "always")
		is(t, s.upkeep(t.Context(), false), nil)
	})

	t.Run("a log that is apart from its lease is read, and stays an orphan", func(t *testing.T) {
		w := acquire(t, s, "task")
		is(t, w.add(), nil)
		log, due := s.logKeys(w.name)[0], s.logKeys(w.name)[1]
		m := beginMigration(t, log, nodes[:3], newcomer)
		m.move(due)
		is(t, w.read(envelope.Cursor{}), nil)
		added := make(chan error)
		go func() { added <- w.add() }()
		brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		if _, err := s.Orphans(brief); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		m.move(log)
		is(t, <-added, nil)
		m.finish()
		if orphans, err := s.Orphans(t.Context()); !slices.Equal(orphans, []string{w.name}) {
			t.Errorf("the orphans are %q and %v", orphans, err)
		}
	})

	t.Run("an account without ASKING waits for the slot", func(t *testing.T) {
		newcomer.CLI("acl", "setuser", "gateway", "-asking")
		defer newcomer.CLI("acl", "setuser", "gateway", "+asking")
		m := beginMigration(t, "qifeng:nonces:1", nodes[:3], newcomer)
		m.move("qifeng:nonces:1")
		used := make(chan error)
		go func() { r := fresh()[1]; used <- s.UseNonce(t.Context(), "a", r.nonce, r.at) }()
		newcomer.Await("asking", "acl", "log")
		m.finish()
		is(t, <-used, nil)
	})

	t.Run("no call fails under load", func(t *testing.T) {
		last := acquire(t, s, "task 3") // in slot 115, the last to move
		underLoad(t, s, func() {
			for _, key := range []string{"qifeng:nonces:2", "qifeng:nonces:3", s.shardKey(1, "due"), s.shardKey(2, "due"), s.shardKey(3, "due")} {
				m := beginMigration(t, key, nodes[:3], newcomer)
				m.moveAll()
				m.finish()
			}
			output := newcomer.CLI("--cluster", "reshard", newcomer.Address, "--cluster-from", nodes[0].ID(), "--cluster-to", newcomer.ID(),
				"--cluster-slots", "116", "--cluster-yes")
			if newcomer.CLI("exists", s.logKeys(last.name)[0]) != "1\n" {
				t.Error(output)
			}
		})
		settle(t, s, before, ledger.ErrReplayed)
	})
}
