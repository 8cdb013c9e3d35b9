package redisstore

import (
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// A copy waits this long for its snapshot, so that an audit and a sweep meet it.
const slowSync = "repl-diskless-sync-delay 4"

func TestBackupsAndReplicasCostNothing(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{"safe": testkit.Durable, "lossy": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testkit.StartRedis(t, settings, testkit.GatewayUser, slowSync)
			s := open(t, server, Options{Account: restricted, AllowUnsafe: settings == ""})
			before := accepted(t, s)
			underLoad(t, s, func() {
				server.Backup()
				if s.surplus.Load() {
					t.Error("the backup was taken for a replica")
				}
				server.FreeBacklog()
				server.CLI("config", "set", "repl-diskless-sync-delay", "0")
				replica := server.StartReplica()
				open(t, server, s.options) // a gateway can start meanwhile
				testkit.Eventually(t, "the replica is waited for", s.surplus.Load)
				replica.Kill()
				server.FreeBacklog()
			})
			settle(t, s, before, ledger.ErrReplayed)
		})
	}
}

func TestSurplusReplicaIsWaitedForUntilItLeaves(t *testing.T) {
	t.Parallel()
	server := testkit.StartRedis(t, testkit.Durable)
	server.StartReplica(testkit.Durable)
	surplus := server.StartReplica(testkit.Durable)
	s := open(t, server, Options{WaitForReplicas: 1})
	w := acquire(t, s, "task")
	is(t, w.add(), nil)
	surplus.CLI("client", "pause", "60000", "write")
	if err := w.add(); err == nil || !strings.Contains(err.Error(), "1 of 2 replicas") {
		t.Errorf("got %v", err)
	}
	added := make(chan error)
	go func() { added <- w.add() }()
	server.Await("blocked_clients:1", "info")
	surplus.Kill()
	is(t, <-added, nil)
}

func TestSurplusReplicaThatFellBehindIsALossWhenPromoted(t *testing.T) {
	t.Parallel()
	server := testkit.StartRedis(t, testkit.Durable)
	s := open(t, server, Options{})
	replica := server.StartReplica(testkit.Durable)
	s.audit(t.Context())
	accepted(t, s)
	replica.CLI("replicaof", "no", "one")
	lost := accepted(t, s)
	settle(t, open(t, replica, Options{}), lost, ledger.ErrForgotten)
}

func TestRestoringABackupTakenUnderTheGatewayIsALoss(t *testing.T) {
	t.Parallel()
	server := testkit.StartRedis(t, testkit.Durable, slowSync)
	s := open(t, server, Options{})
	w := acquire(t, s, "task")
	is(t, w.add(), nil)
	backup := server.Backup()
	lost := accepted(t, s)
	server.Restore(backup)
	settle(t, s, lost, ledger.ErrForgotten)
	is(t, w.add(), nil) // so the data was restored, and not just missing
}

func TestMarksWithoutLoadsAreRead(t *testing.T) {
	server := testkit.StartRedis(t)
	s := open(t, server, Options{AllowUnsafe: true})
	before := accepted(t, s)
	if output := server.CLI("eval", `for _, key in ipairs(redis.call('KEYS', '*:nonces:*')) do
		redis.call('ZADD', key, '+inf', redis.call('ZPOPMAX', key)[1]:match('!lossy:%x+')) end return 'done'`, "0"); output != "done\n" {
		t.Fatal(output)
	}
	settle(t, s, before, ledger.ErrReplayed)
	is(t, s.sweep(t.Context(), time.Now(), false), nil)
	server.Backup()
	settle(t, s, fresh(), nil)
}
