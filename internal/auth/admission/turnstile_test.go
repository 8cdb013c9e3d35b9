package admission

import (
	"net/netip"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const (
	round    = time.Millisecond
	turns    = 4 // so a queue takes 4,000 requests a second
	patience = 10 * time.Second
)

// A queue is an Entrance in a bubble, whose rounds take a fixed time.
type queue struct {
	*Entrance
	running sync.WaitGroup
}

func inQueue(t *testing.T, test func(*testing.T, *queue)) {
	synctest.Test(t, func(t *testing.T) {
		q := &queue{Entrance: NewEntrance(Options{Bytes: 1 << 30, Seats: 1 << 30, Turns: turns, Patience: patience})}
		q.turnstile.lull = func() { time.Sleep(round) }
		test(t, q)
		q.running.Wait()
		time.Sleep(2 * round)
		q.turnstile.mu.Lock()
		defer q.turnstile.mu.Unlock()
		if q.turnstile.rounding {
			t.Error("the rounds go on")
		}
		for app, g := range q.turnstile.gates {
			if len(g.lines) > 0 {
				t.Errorf("%d lines are left of %s", len(g.lines), app)
			}
		}
	})
}

func (q *queue) visitor(app string, from netip.Addr) *Visitor {
	v := q.Arrive(from, func() {})
	v.Sit(1)
	v.Claim(app, from)
	return v
}

func (q *queue) partner(app string, from netip.Addr) *Visitor {
	v := q.visitor(app, from)
	v.Prove()
	return v
}

// A tally is how some requests fared.
type tally struct {
	mu      sync.Mutex
	waits   []time.Duration // of those that got a turn
	refused map[error]int
}

func (q *queue) send(n int, into *tally, watch Watch, visitor func(i int) *Visitor) {
	for i := range n {
		v := visitor(i)
		q.running.Go(func() {
			start := time.Now()
			err := v.AwaitTurn(watch)
			into.mu.Lock()
			defer into.mu.Unlock()
			if err == nil {
				into.waits = append(into.waits, time.Since(start))
			} else if into.refused == nil {
				into.refused = map[error]int{err: 1}
			} else {
				into.refused[err]++
			}
		})
	}
	synctest.Wait()
}

func (q *queue) acmeFrom(address netip.Addr) func(int) *Visitor {
	return func(int) *Visitor { return q.visitor("acme", address) }
}

// longestWait is that of a visitor who asks twice in each round, for a hundred rounds.
func longestWait(t *testing.T, visitor func() *Visitor) (longest time.Duration) {
	for range 200 {
		time.Sleep(round / 2)
		start := time.Now()
		if err := visitor().AwaitTurn(nil); err != nil {
			t.Fatal(err)
		}
		longest = max(longest, time.Since(start))
	}
	return longest
}

func TestALoneSendersBurstIsServedWhole(t *testing.T) {
	inQueue(t, func(t *testing.T, q *queue) {
		var storm tally
		q.send(5000, &storm, nil, q.acmeFrom(host(1)))
		q.running.Wait()
		if len(storm.waits) != 5000 || slices.Max(storm.waits) > 5000/turns*round {
			t.Errorf("%d were served, the last after %s; refused: %v", len(storm.waits), slices.Max(storm.waits), storm.refused)
		}
	})
}

func TestAFloodDelaysAPartnerByARoundAtMost(t *testing.T) {
	for name, flooder := range map[string]func(q *queue, i int) *Visitor{
		"of another app":                  func(q *queue, _ int) *Visitor { return q.partner("rival", host(2)) },
		"of another app at its address":   func(q *queue, _ int) *Visitor { return q.partner("rival", host(1)) },
		"of another app's many addresses": func(q *queue, i int) *Visitor { return q.partner("rival", host(2+i)) },
		"in its name from many addresses": func(q *queue, i int) *Visitor { return q.visitor("acme", host(2+i)) },
		"in many names":                   func(q *queue, i int) *Visitor { return q.visitor(host(i).String(), host(1)) },
	} {
		t.Run(name, func(t *testing.T) {
			inQueue(t, func(t *testing.T, q *queue) {
				q.partner("acme", host(1))
				q.send(1500, new(tally), nil, func(i int) *Visitor { return flooder(q, i) })
				if longest := longestWait(t, func() *Visitor { return q.visitor("acme", host(1)) }); longest > round {
					t.Errorf("a new connection waited %s", longest)
				}
			})
		})
	}
}

func TestAForgerAtAPartnersOwnAddressDoesNotDelayItsConnections(t *testing.T) {
	inQueue(t, func(t *testing.T, q *queue) {
		kept := q.partner("acme", host(1))
		q.visitor("acme", host(1)).Disprove()
		q.partner("acme", host(1)) // which must not clear the forger
		q.send(1500, new(tally), nil, q.acmeFrom(host(1)))
		if longest := longestWait(t, func() *Visitor { kept.Claim("acme", host(1)); return kept }); longest > round {
			t.Errorf("it waited %s", longest)
		}
	})
}

func TestATerminatorsConnectionVouchesForNoOtherClient(t *testing.T) {
	inQueue(t, func(t *testing.T, q *queue) {
		v := q.visitor("", host(0))
		v.Claim("acme", host(1))
		v.Prove()
		if v.Claim("acme", host(2)); v.as != (Sender{strangers, host(2)}) {
			t.Errorf("another client waits as %v", v.as)
		}
		if as := q.Arrive(host(0), nil).as; as.App != returning {
			t.Errorf("the terminator's next handshake waits as %v", as)
		}
	})
}

func TestStrangersTakeTurnsByAddress(t *testing.T) {
	inQueue(t, func(t *testing.T, q *queue) {
		q.send(1500, new(tally), nil, q.acmeFrom(host(2)))
		if longest := longestWait(t, func() *Visitor { return q.visitor("acme", host(1)) }); longest > round {
			t.Errorf("a new partner waited %s", longest)
		}
	})
}

func TestUnderLastingOverloadNoTurnIsWasted(t *testing.T) {
	const lasting, timeout = 600 * round, 100 * round
	givingUp := func(onGone func()) func() {
		timer := time.AfterFunc(timeout, onGone)
		return func() { timer.Stop() }
	}
	for why, c := range map[error]struct {
		patience time.Duration
		watch    Watch
	}{ErrOverloaded: {timeout, nil}, ErrLeft: {patience, givingUp}} {
		for _, times := range []int{2, 10} {
			inQueue(t, func(t *testing.T, q *queue) {
				q.turnstile.patience = c.patience
				var early, late tally
				for start, into := time.Now(), &early; time.Since(start) < 2*lasting; time.Sleep(round) {
					if time.Since(start) >= lasting {
						into = &late
					}
					q.send(times*turns, into, c.watch, q.acmeFrom(host(1)))
				}
				q.running.Wait()
				prompt := len(slices.DeleteFunc(late.waits, func(wait time.Duration) bool { return wait > round }))
				if capacity := int(lasting/round) * turns; prompt < capacity*99/100 || len(late.refused) != 1 || late.refused[why] == 0 {
					t.Errorf("at %d times, %d of %d turns went to a fresh request; refused: %v", times, prompt, capacity, late.refused)
				}
			})
		}
	}
}

func TestBusyStreamsDoNotStarveNewRequests(t *testing.T) {
	inQueue(t, func(t *testing.T, q *queue) {
		q.turnstile.lull = func() { time.Sleep(50 * time.Millisecond) }
		var all tally
		q.send(250, &all, nil, q.acmeFrom(host(1)))
		if q.running.Wait(); len(all.waits) != 250 || slices.Max(all.waits) > time.Second {
			t.Errorf("%d were served, the last after %s", len(all.waits), slices.Max(all.waits))
		}
	})
}

func TestAnEvictedWaiterIsLetGo(t *testing.T) {
	inQueue(t, func(t *testing.T, q *queue) {
		var all tally
		q.send(100, &all, nil, q.acmeFrom(host(1)))
		for q.MakeWay() {
		}
		if synctest.Wait(); len(all.waits) != turns || all.refused[ErrEvicted] != 100-turns {
			t.Errorf("%d were served; refused: %v", len(all.waits), all.refused)
		}
	})
}

func TestEndlessRefusalsAreHeldBack(t *testing.T) {
	inQueue(t, func(t *testing.T, q *queue) {
		v, start := q.visitor("acme", host(1)), time.Now()
		for range 250 {
			v.Brake()
		}
		if took := time.Since(start); took > 0 {
			t.Errorf("a burst took %s", took)
		}
		for range 100 {
			v.Brake()
		}
		if took := time.Since(start); took < 1900*time.Millisecond || took > 2*time.Second {
			t.Errorf("100 more took %s", took)
		}
		start = time.Now()
		for range 1000 {
			q.running.Go(q.visitor("acme", host(1)).Brake)
		}
		if q.running.Wait(); time.Since(start) > time.Second || time.Since(start) < time.Second/2 {
			t.Errorf("a crowd's last was told after %s", time.Since(start))
		}
	})
}
