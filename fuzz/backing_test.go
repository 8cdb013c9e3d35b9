package fuzz

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// A backing is where a site keeps its ledger, and what can go wrong there. A fault is over when it returns.
type backing struct {
	config   string
	gateways int

	cut      func(*rand.Rand) (connections int)
	restart  func(*rand.Rand)
	failOver func()
}

func onPebble(*testing.T) backing { return backing{config: "state_dir: state", gateways: 1} }

func onRedis(t *testing.T) backing {
	redis := testkit.StartRedis(t, testkit.Durable)
	side := startBalancer(t, redis.Address)
	return backing{config: fmt.Sprintf("redis: {addresses: [%q]}", side.address), gateways: 2, cut: side.cut, restart: func(dice *rand.Rand) {
		redis.Kill()
		time.Sleep(between(dice, 0, 2*lease))
		redis.Start()
	}}
}

// onSentinel has a primary and one replica, and can fail over once.
func onSentinel(t *testing.T) backing {
	const downAfter = 2 * time.Second
	primary := testkit.StartRedis(t, testkit.Durable)
	replica := primary.StartReplica(testkit.Durable)
	sentinel := testkit.StartRedis(t, "sentinel monitor bank 127.0.0.1 "+primary.Port+" 1",
		fmt.Sprint("sentinel down-after-milliseconds bank ", downAfter.Milliseconds()), "sentinel failover-timeout bank 3000")
	sentinel.Await("master-link-status\nok", "sentinel", "replicas", "bank")
	config := fmt.Sprintf("redis: {addresses: [%q], sentinel: {master: bank}, wait_for_replicas: 1}", sentinel.Address)
	return backing{config: config, gateways: 2, failOver: func() {
		primary.Kill()
		time.Sleep(downAfter)
		sentinel.Await("\n"+replica.Port+"\n", "sentinel", "get-master-addr-by-name", "bank")
		replica.StartReplica(testkit.Durable) // no write is confirmed until then
	}}
}
