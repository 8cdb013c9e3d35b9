package fleet

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
)

type gateway struct {
	*Member
	ledger.Records
	cut         atomic.Bool
	told, leads atomic.Int64
	log         testkit.Log
	stop        func()
}

func (g *gateway) Swap(ctx context.Context, name string, old []byte, next ledger.Record) ([]byte, error) {
	if g.cut.Load() {
		return nil, errors.New("cut off")
	}
	return g.Records.Swap(ctx, name, old, next)
}

func join(t *testing.T, redis *testkit.Redis, terms string) *gateway {
	g := new(gateway)
	store := testkit.Must(redisstore.Open(redisstore.Options{Addresses: []string{redis.Address}, Logger: g.log.Logger()}))
	g.Records, g.Member = store, New(Options{
		Rows: vault.Table[Roll]{Records: g, Vault: vault.New(vault.Key{1})}, Lease: 1500 * time.Millisecond, Terms: terms, Log: g.log.Logger(),
		OnCount: func(n int) { g.told.Store(int64(n)) }, OnLead: func() { g.leads.Add(1) },
	})
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { g.Run(ctx) })
	g.stop = func() { cancel(); running.Wait() }
	t.Cleanup(func() { g.stop(); _ = store.Close() })
	testkit.Eventually(t, "it leads", g.Leads)
	return g
}

func count(t *testing.T, want int, gateways ...*gateway) {
	t.Helper()
	for _, g := range gateways {
		testkit.Eventually(t, "the count", func() bool { return g.Count() == want && g.told.Load() == int64(want) })
	}
}

func TestGatewaysCountEachOther(t *testing.T) {
	redis := testkit.StartRedis(t, testkit.Durable)
	a, b, c := join(t, redis, ""), join(t, redis, ""), join(t, redis, "")
	if count(t, 3, a, b, c); a.Leads() || b.Leads() {
		t.Error("one with an older config leads")
	}
	a.Reloaded()
	testkit.Eventually(t, "the lead of the newest config", func() bool { return a.Leads() && !c.Leads() })

	before := c.leads.Load()
	a.cut.Store(true)
	count(t, 2, b, c)
	testkit.Eventually(t, "the next one's taking over", func() bool { return c.leads.Load() > before })
	a.cut.Store(false)
	if count(t, 3, a, b, c); a.Leads() {
		t.Error("one that was struck off leads")
	}

	c.stop()
	count(t, 2, a, b)
	redis.CLI("flushall")
	join(t, redis, "another window")
	count(t, 3, a, b)
	a.log.Await(t, "differ in settings")
}
