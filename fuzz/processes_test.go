package fuzz

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

var (
	seedFlag  = flag.Uint64("seed", 0, "chooses the faults and the clients' work; 0 draws one")
	killsFlag = flag.Int("kills", 6, "the least number of times that gateways get kill -9, on each store")
)

const (
	clients = 20
	// leastRequests prolongs a run on a slow machine, until faults have had streams to meet.
	leastRequests = 150
)

func TestProcessesUnderFaults(t *testing.T) {
	seed := cmp.Or(*seedFlag, rand.Uint64())
	t.Logf("-seed %d -kills %d", seed, *killsFlag)
	command := buildCommand(t, true)

	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		endure(t, startSite(t, command, testkit.StartRedis(t, testkit.Durable)), seed)
	})
	t.Run("pebble", func(t *testing.T) {
		t.Parallel()
		endure(t, startSite(t, command, nil), seed)
	})
}

// A storm counts its faults. Each gateway, the network and the store have theirs at the same time.
type storm struct {
	*site
	kills, terms, pauses, clientCuts, upstreamCuts, storeCuts, restarts atomic.Int64
}

func endure(t *testing.T, bank *site, seed uint64) {
	s, began := &storm{site: bank}, time.Now()
	source := rand.New(rand.NewPCG(seed, 0))
	newDice := func() *rand.Rand { return rand.New(rand.NewPCG(source.Uint64(), 0)) }

	raging, calm := context.WithCancel(t.Context())
	var killers, others sync.WaitGroup
	defer others.Wait()
	for _, g := range s.gateways {
		dice := newDice()
		killers.Go(func() { s.harass(g, dice) })
	}
	for i := range clients {
		dice := newDice()
		others.Go(func() {
			for n := 0; raging.Err() == nil; n++ {
				s.partner.converse(fmt.Sprintf("m%d.%d", i, n), dice)
			}
		})
	}
	others.Go(func() { killers.Wait(); calm() })
	s.disrupt(raging, newDice())
	others.Wait()

	e := gather(t, s.agent, s.partner, openBook(t, s.gateways[0].config))
	e.report(t)
	n := e.tally()
	t.Logf("%s: %d kills, %d SIGTERMs, %d pauses, %d client, %d upstream and %d store connections cut, %d Redis restarts; %s", time.Since(began).Round(time.Second),
		s.kills.Load(), s.terms.Load(), s.pauses.Load(), s.clientCuts.Load(), s.upstreamCuts.Load(), s.storeCuts.Load(), s.restarts.Load(), n)
	if n.verified == 0 || n.gaps == 0 {
		t.Error("no fault met a stream, so the run shows nothing")
	}
}

func between(dice *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(dice.Int64N(int64(most-least)))
}

// deal has each fault once, in any order, so that even a short run has every kind.
func (s *storm) deal(dice *rand.Rand, faults ...func()) {
	for _, i := range dice.Perm(len(faults)) {
		time.Sleep(between(dice, 50*time.Millisecond, 3*lease))
		for s.partner.hasOverdue() {
			time.Sleep(lease)
		}
		faults[i]()
	}
}

func (s *storm) harass(g *gateway, dice *rand.Rand) {
	restart := func(signal syscall.Signal, count *atomic.Int64) func() {
		return func() {
			g.stop(signal)
			count.Add(1)
			time.Sleep(between(dice, 0, lease))
			g.start()
		}
	}
	kill, pause := restart(syscall.SIGKILL, &s.kills), func() {
		g.signal(syscall.SIGSTOP)
		s.pauses.Add(1)
		time.Sleep(between(dice, 3*lease/2, 3*lease))
		g.signal(syscall.SIGCONT)
	}
	for kills := 0; (kills*len(s.gateways) < *killsFlag || s.partner.finished() < leastRequests) && !s.t.Failed(); kills += 3 {
		s.deal(dice, kill, kill, kill, pause, restart(syscall.SIGTERM, &s.terms))
	}
}

func (s *storm) disrupt(ctx context.Context, dice *rand.Rand) {
	cuts := rand.New(rand.NewPCG(dice.Uint64(), 0)) // apart, since the number of connections varies
	cutClients := func() { s.clientCuts.Add(int64(s.front.cut(cuts))) }
	cutUpstream := func() { s.upstreamCuts.Add(int64(s.back.cut(cuts))) }
	faults := []func(){cutClients, cutClients, cutUpstream, cutUpstream}
	if s.redis != nil {
		faults = append(faults, s.ofStore(func() { s.storeCuts.Add(int64(s.side.cut(cuts))) }), s.ofStore(func() {
			s.redis.Kill()
			s.restarts.Add(1)
			time.Sleep(between(dice, 0, 2*lease))
			s.redis.Start()
		}))
	}
	for ctx.Err() == nil {
		s.deal(dice, faults...)
	}
}

// ofStore keeps a fault from meeting a gateway's start.
func (s *storm) ofStore(fault func()) func() {
	return func() {
		s.storeUp.Lock()
		defer s.storeUp.Unlock()
		fault()
	}
}
