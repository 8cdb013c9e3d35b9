package fuzz

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// The weather says how a storm goes.
type weather struct {
	// The storm lasts until gateways have had so many kills, and clients have finished so many
	// requests. The latter prolongs it on a slow machine, until faults have had streams to meet.
	kills, requests int
	// killsInTurn is how many kills a gateway gets for each pause and SIGTERM.
	killsInTurn int
	clients     int
	// life is the longest time from a gateway's start to its next fault.
	life time.Duration
	// aimed holds each kill back until its gateway is seen to send an event, so that none meets an idle one.
	aimed bool
}

// A storm counts its faults. Each gateway, the network and the store have theirs at the same time.
type storm struct {
	*site
	weather
	killed, terms, pauses, clientCuts, upstreamCuts, storeCuts, restarts, failovers atomic.Int64
}

func (s *storm) endure(seed uint64) tally {
	t, began := s.t, time.Now()
	source := rand.New(rand.NewPCG(seed, 0))
	newDice := func() *rand.Rand { return rand.New(rand.NewPCG(source.Uint64(), 0)) }

	raging, calm := context.WithCancel(t.Context())
	var killers, others sync.WaitGroup
	defer others.Wait()
	for _, g := range s.gateways {
		dice := newDice()
		killers.Go(func() { s.harass(g, dice) })
	}
	for i := range s.clients {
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
	t.Logf("%s: %d kills, %d SIGTERMs, %d pauses, %d client, %d upstream and %d store connections cut, %d Redis restarts, %d failovers; %s",
		time.Since(began).Round(time.Second), s.killed.Load(), s.terms.Load(), s.pauses.Load(),
		s.clientCuts.Load(), s.upstreamCuts.Load(), s.storeCuts.Load(), s.restarts.Load(), s.failovers.Load(), n)
	// A few aimed kills have met streams, but may by chance have left no gap.
	if few := s.aimed && s.kills < roundKills; n.verified == 0 || n.gaps == 0 && !few {
		t.Error("no fault met a stream, so the run shows nothing")
	}
	return n
}

func between(dice *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(dice.Int64N(int64(most-least)))
}

// deal has each fault once, in any order, so that even a short run has every kind.
func (s *storm) deal(dice *rand.Rand, longestGap time.Duration, faults ...func()) {
	for _, i := range dice.Perm(len(faults)) {
		time.Sleep(between(dice, 50*time.Millisecond, longestGap))
		for s.partner.hasOverdue() {
			time.Sleep(lease)
		}
		faults[i]()
	}
}

func (s *storm) awaitsFailover() bool { return s.store.failOver != nil && s.failovers.Load() == 0 }

func (s *storm) harass(g *gateway, dice *rand.Rand) {
	restart := func(signal syscall.Signal, count *atomic.Int64) func() {
		return func() {
			g.stop(signal)
			count.Add(1)
			time.Sleep(between(dice, 0, s.life/3))
			g.start()
		}
	}
	pause := func() {
		g.signal(syscall.SIGSTOP)
		s.pauses.Add(1)
		time.Sleep(between(dice, 3*lease/2, 3*lease))
		g.signal(syscall.SIGCONT)
	}
	kill := func() {
		if s.aimed {
			s.awaitEvent(g)
			time.Sleep(between(dice, 0, 20*time.Millisecond))
		}
		restart(syscall.SIGKILL, &s.killed)()
	}
	share := (s.kills + len(s.gateways) - 1) / len(s.gateways)
	turn := min(s.killsInTurn, max(share, 1))
	faults := append(slices.Repeat([]func(){kill}, turn), pause, restart(syscall.SIGTERM, &s.terms))
	for kills := 0; (kills < share || s.partner.finished() < s.requests || s.awaitsFailover()) && !s.t.Failed(); kills += turn {
		s.deal(dice, s.life, faults...)
	}
}

func (s *storm) awaitEvent(g *gateway) {
	for before, began := g.sent.Load(), time.Now(); g.sent.Load() == before && !s.t.Failed(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > patience {
			s.t.Errorf("a gateway sent no event for %s", patience)
		}
	}
}

func (s *storm) disrupt(ctx context.Context, dice *rand.Rand) {
	cuts := rand.New(rand.NewPCG(dice.Uint64(), 0)) // apart, since the number of connections varies
	cutClients := func() { s.clientCuts.Add(int64(s.front.cut(cuts))) }
	cutUpstream := func() { s.upstreamCuts.Add(int64(s.back.cut(cuts))) }
	faults := []func(){cutClients, cutClients, cutUpstream, cutUpstream}
	if s.store.cut != nil {
		faults = append(faults,
			func() { s.ofStore(func() { s.storeCuts.Add(int64(s.store.cut(cuts))) }) },
			func() { s.ofStore(func() { s.store.restart(dice); s.restarts.Add(1) }) })
	}
	if s.store.failOver != nil {
		faults = append(faults, func() {
			if s.awaitsFailover() && 3*s.killed.Load() >= int64(s.kills) { // so that it has histories to lose
				s.ofStore(func() { s.store.failOver(); s.failovers.Add(1) })
			}
		})
	}
	for ctx.Err() == nil {
		s.deal(dice, 3*lease, faults...)
	}
}

// ofStore keeps a fault from meeting a gateway's start.
func (s *storm) ofStore(fault func()) {
	s.storeUp.Lock()
	defer s.storeUp.Unlock()
	fault()
}
