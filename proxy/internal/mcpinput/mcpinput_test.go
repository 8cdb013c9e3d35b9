package mcpinput_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
	"github.com/qifeng-gateway/qifeng/proxy/internal/mcpinput"
)

func TestGatewaysThatRaceUseEachTicketOnce(t *testing.T) {
	redis := testkit.StartRedis(t, testkit.Durable)
	var gateways [2]mcpinput.Table
	for i := range gateways {
		store := testkit.Must(redisstore.Open(redisstore.Options{Addresses: []string{redis.Address}}))
		t.Cleanup(func() { _ = store.Close() })
		gateways[i].Rows.Records, gateways[i].Rows.Vault = store, vault.New(vault.Key{1})
	}
	c := mcpinput.Of(&call.Call{
		Route:     &call.Route{Protocol: mcp.Protocol{MaxRounds: 3, InputTimeout: time.Hour}},
		Operation: call.Operation{Round: &call.Round{Continues: true, State: "s"}},
	})
	for round := 1; round <= 3; round++ {
		if err := gateways[0].Issue(t.Context(), c, "s", round); err != nil {
			t.Fatal(err)
		}
	}
	var takers sync.WaitGroup
	var taken [4]atomic.Int64
	for i := range 20 {
		takers.Go(func() {
			if round, err := gateways[i%2].Take(t.Context(), c); err == nil {
				taken[round].Add(1)
			} else if !errors.Is(err, mcpinput.ErrUnknown) {
				t.Error(err)
			}
		})
	}
	takers.Wait()
	for round := 1; round <= 3; round++ {
		if n := taken[round].Load(); n != 1 {
			t.Errorf("round %d was taken %d times", round, n)
		}
	}
}
