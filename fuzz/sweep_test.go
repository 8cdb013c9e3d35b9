package fuzz

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/ledger"
)

func TestEachStoreCallFailing(t *testing.T) {
	var calls map[string]int
	if !t.Run("none", func(t *testing.T) { calls = playUnder(t, fault{}) }) {
		return
	}
	t.Log("the calls:", calls)

	// Not t.Parallel, which allows one case for each core: most of an outage is waiting.
	var cases sync.WaitGroup
	defer cases.Wait()
	room := make(chan struct{}, 64)
	for _, f := range faultsOf(calls) {
		room <- struct{}{}
		cases.Go(func() {
			t.Run(f.String(), func(t *testing.T) { playUnder(t, f) })
			<-room
		})
	}
}

// timed has the calls that a timer also makes, so that a slow machine has more.
// The first so many of each are failed.
var timed = map[string]int{"Orphans": 1, "Renew": 2, "Record.revocations": 2, "Draw": 2, "Occupy": 6}

// faultsOf puts the outages first, since they take longest.
func faultsOf(calls map[string]int) (faults []fault) {
	for _, lasting := range []bool{true, false} {
		for kind, count := range calls {
			if strings.Contains(kind, ".audit-") { // no task makes these calls, though they share each outage
				continue
			}
			for i := range min(count, cmp.Or(timed[kind], count)) {
				faults = append(faults, fault{kind: kind, nth: i + 1, lasting: lasting})
				if writes := kind != "Read" && kind != "Orphans" && !strings.HasPrefix(kind, "Record."); writes {
					faults = append(faults, fault{kind: kind, nth: i + 1, lasting: lasting, applied: true})
				}
			}
		}
	}
	return faults
}

// A stage is a gateway in this process, with an agent and a partner.
type stage struct {
	*testbed.Gateway
	agent   *agent
	partner *partner
}

// newStage wraps the store until the gateway is restarted.
func newStage(t *testing.T, upstreamTimeout time.Duration, wrap func(ledger.Store) ledger.Store) *stage {
	s, restarted := &stage{agent: newAgent()}, false
	s.Gateway = testbed.Start(t, s.agent.ServeHTTP, testbed.Options{
		Config: func(c *config.Gateway) {
			c.Ledger.Lease.Duration, c.Limits.UpstreamTimeout.Duration = lease, upstreamTimeout
		},
		Store: func(store ledger.Store) ledger.Store {
			if restarted {
				return store
			}
			restarted = true
			return wrap(store)
		},
	})
	s.partner = newPartner(t, s.Partner)
	return s
}

func (s *stage) gather(t *testing.T) evidence {
	return gather(t, s.agent, s.partner, s.Config.Book(s.Store))
}

// playUnder plays the scenario on a new gateway, and returns how often each kind of call was made.
func playUnder(t *testing.T, f fault) (calls map[string]int) {
	store, timeout := newFaultyStore(f), patience
	if f.lasting {
		timeout = answerWait
	}
	s := newStage(t, timeout, func(healthy ledger.Store) ledger.Store { store.Store = healthy; return store })

	played := make(chan struct{})
	go func() {
		defer close(played)
		// Timing joins some calls and splits others, so a late one may take a second round.
		for round := 0; round == 0 || f.nth > 0 && store.struck.Err() == nil && round < 10; round++ {
			play(s.partner, fmt.Sprint("m", round))
		}
	}()
	select {
	case <-store.struck.Done():
	case <-played:
	}
	if f.nth > 0 && store.struck.Err() == nil {
		t.Error("the call was never made")
	} else if f.lasting {
		time.Sleep(50 * time.Millisecond) // for clients to be shown what they should not
		s.Restart()
	}
	<-played
	calls = store.counts()

	e := s.gather(t)
	e.report(t)
	if n := e.tally(); !f.lasting && (n.tasks < 2 || n.unowned+n.unknown > 0) {
		t.Errorf("a store that failed once at most left %s", n)
	}
	if t.Failed() {
		t.Log(&s.Log)
	}
	return calls
}

func play(p *partner, name string) {
	const pace = 20 * time.Millisecond
	first := request{message: message{name + ".1", "", plan{Chunks: 1, Pace: lease / 4, Ending: inputRequired}}} // long enough for a renewal
	if v := p.pursue(first, false); v.ending == complete {
		p.pursue(request{message: message{name + ".2", v.taskID(), plan{Chunks: 1, Pace: pace, Ending: completed}}}, true)
		p.pursue(request{task: v.taskID(), after: v.events[0].cursor}, false)
	}
	whole := request{message: message{name + ".3", "", plan{Ending: completed}}, whole: true}
	p.pursue(whole, false)
	p.pursue(whole, false)
	p.pursue(first, false)
}
