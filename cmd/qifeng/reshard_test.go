package main

import (
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// whileCalling does some work while agents start tasks through the adapter, all of which must complete.
func (s *setup) whileCalling(work func()) {
	var calls atomic.Int64
	var agents sync.WaitGroup
	running, stop := context.WithCancel(s.t.Context())
	defer agents.Wait()
	defer stop()
	for range 4 {
		agents.Go(func() {
			for ; running.Err() == nil; calls.Add(1) {
				has(s.t, s.ask("POST", "/a2a/message:send", sending("a loan", ""), "A2A-Version", "1.0"), "200 ", "COMPLETED")
			}
		})
	}
	awaitCalls := func() {
		before := calls.Load()
		testkit.Eventually(s.t, "the calls go on", func() bool { return calls.Load() > before+8 })
	}
	awaitCalls()
	work()
	awaitCalls()
}

func completeTasks(w http.ResponseWriter, r *http.Request) {
	if !testbed.AnswerProbe(w, r) {
		_, _ = io.WriteString(w, testbed.Task(rand.Text(), "COMPLETED"))
	}
}

func TestReshardingRedisCostsNoCall(t *testing.T) {
	t.Parallel()
	s, nodes := initialise(t, http.HandlerFunc(completeTasks)), testkit.StartCluster(t)
	s.write("password", "the-password")
	s.edit("gateway.yaml", "state_dir: state", "redis: {addresses: ['"+nodes[0].Address+"'], wait_for_replicas: 1, username: gateway, password_file: password}")
	s.serve("--first-start")
	s.serveAdapter()
	early := testbed.Sign(s.partner, "GET", "/http/whole", "")
	expectStatus(t, s.gateway, early, 200)

	from, to := nodes[0], nodes[1]
	s.whileCalling(func() {
		// One slot of nonces stays half moved until a call has been sent after it.
		key := strings.Fields(from.CLI("keys", "qifeng:nonces:*"))[0]
		slot := strings.TrimSpace(from.CLI("cluster", "keyslot", key))
		to.Await("OK", "cluster", "setslot", slot, "importing", from.ID())
		from.Await("OK", "cluster", "setslot", slot, "migrating", to.ID())
		from.Await("OK", "migrate", "127.0.0.1", to.Port, key, "0", "5000")
		from.Await("errorstat_ASK", "info", "errorstats")
		has(t, to.CLI("--cluster", "fix", to.Address, "--cluster-yes"), "All 16384 slots covered")

		to.Await("Moving slot", "--cluster", "reshard", to.Address, "--cluster-from", from.ID(), "--cluster-to", to.ID(), "--cluster-slots", "200", "--cluster-yes")
		from.Await("errorstat_MOVED", "info", "errorstats")
	})
	expectStatus(t, s.gateway, early, 401)
}

func TestANewReplicaOfRedisCostsNoCall(t *testing.T) {
	t.Parallel()
	s, redis := initialise(t, http.HandlerFunc(completeTasks)), testkit.StartRedis(t, testkit.Durable)
	s.edit("gateway.yaml", "state_dir: state", "redis: {addresses: ['"+redis.Address+"']}")
	s.serve("--first-start")
	s.serveAdapter()
	s.whileCalling(func() {
		redis.Backup()
		redis.StartReplica().Kill()
	})
}
