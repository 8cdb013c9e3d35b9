package bench

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	closedLoopClients = 64
	// maxOffered bounds the offered calls under way, each of which takes a connection.
	maxOffered = 4000
	// impatientTimeout has a request refused after 0.5 s in line, which is before the callers run out.
	impatientTimeout = "1500ms"
)

// overload keeps paced streams open, finds the rate of calls that the gateway
// carries beside them, and offers a multiple of that.
func (t *trial) overload(result *relayResult) error {
	if err := t.openStreams(); err != nil {
		return err
	}
	carried, err := t.findCapacity()
	if err != nil {
		return err
	}
	// A call that is not sent leaves its signature to the next. Some are spare for a late window.
	rate, lasting := t.times*carried.PerSecond, t.warmUp()+t.duration*3/2
	requests, err := t.signAhead(wholeTool, int(min(rate, 3*carried.PerSecond)*lasting.Seconds())+maxOffered)
	if err != nil {
		return err
	}
	t.offer(rate, requests)
	w, err := t.measure(anEvent)
	if err != nil {
		return err
	} else if len(requests) == 0 {
		return errors.New("the calls that were signed ahead ran out")
	}
	w.reportEvents(result)
	result.Requests = append([]outcome{carried}, w.offeredOutcomes()...)
	return nil
}

// signAhead signs so many calls, so that sending them costs the load little.
func (t *trial) signAhead(tool string, count int) (<-chan request, error) {
	requests := make(chan request, count)
	defer close(requests)
	for i := 0; i < cap(requests) && t.ctx.Err() == nil; i++ {
		r, err := t.partner.prepare(t.partner.toolCall(tool), t.verifies(i))
		if err != nil {
			return nil, err
		}
		requests <- r
	}
	return requests, context.Cause(t.ctx)
}

// findCapacity runs closed loops. The first two warm up, and show how many requests the next needs.
func (t *trial) findCapacity() (carried outcome, err error) {
	clients := make([]*client, closedLoopClients)
	for i := range clients {
		clients[i] = t.partner.newClient(t.ctx, smallBuffer)
	}
	for _, lasting := range []time.Duration{0, t.warmUp(), t.duration} {
		requests, err := t.signAhead(wholeTool, max(closedLoopClients, int(carried.PerSecond*lasting.Seconds())))
		if err != nil {
			return carried, err
		}
		w := t.closedLoop(clients, requests)
		if carried = w.outcome("carried", &w.accepted); carried.PerSecond == 0 {
			t.fail(errors.New("the gateway accepted no call"))
		}
	}
	for _, c := range clients {
		if c.conn != nil {
			c.hangUp()
		}
	}
	return carried, context.Cause(t.ctx)
}

func (t *trial) closedLoop(clients []*client, requests <-chan request) *window {
	defer t.failAfter(stallLimit+t.duration, "the calls were not answered in time")()
	w, start := &window{tallies: new(tallies)}, clock()
	t.tallies.Store(w.tallies)
	var callers sync.WaitGroup
	for _, c := range clients {
		callers.Go(func() {
			for r := range requests {
				t.attempt(c, r, clock())
			}
		})
	}
	callers.Wait()
	w.elapsed = clock() - start
	return w
}

// offer starts calls on a fixed schedule, whatever became of the earlier ones, until the requests run out.
func (t *trial) offer(rate float64, requests <-chan request) {
	type turn struct {
		request
		due time.Duration
	}
	turns := make(chan turn)
	call := func(next turn) {
		c := t.partner.newClient(t.ctx, smallBuffer)
		for more := true; more; next, more = <-turns {
			t.attempt(c, next.request, next.due)
		}
	}
	t.clients.Go(func() {
		defer close(turns)
		start, count, callers := clock(), 0.0, 0
		for r, more := <-requests; more; count++ {
			next := turn{r, start + time.Duration(count/rate*float64(time.Second))}
			if early := next.due - clock(); early > 0 {
				time.Sleep(max(early, time.Millisecond)) // waking for each of thousands would take the gateway's CPU
			}
			if t.ctx.Err() != nil {
				return
			}
			t.tallies.Load().offered.add(clock() - next.due)
			select {
			case turns <- next:
			default:
				if callers == maxOffered {
					t.tallies.Load().unsent.add(0)
					continue
				}
				callers++
				t.clients.Go(func() { call(next) })
			}
			r, more = <-requests
		}
	})
}

// attempt makes a call that may be turned away. It is timed from when it was due, so that every kind of queueing counts.
func (t *trial) attempt(c *client, r request, due time.Duration) {
	_, err := t.callWhole(c, r)
	t.count(err, clock()-due)
}

func (t *trial) count(err error, latency time.Duration) {
	switch tallies := t.tallies.Load(); {
	case err == nil:
		tallies.accepted.add(latency)
	case errors.Is(err, errShed):
		tallies.shed.add(latency)
	case errors.Is(err, errCut):
		tallies.cut.add(latency)
	default:
		t.fail(err)
	}
}

func (w *window) outcome(name string, latency *histogram) outcome {
	return outcome{name, w.perSecond(latency.count()), latency.quantile(0.5), latency.quantile(0.99)}
}

func (w *window) offeredOutcomes() []outcome {
	return []outcome{
		w.outcome("offered", &w.offered), w.outcome("accepted", &w.accepted), w.outcome("shed", &w.shed), w.outcome("cut", &w.cut),
		{Name: "unsent", PerSecond: w.perSecond(w.unsent.count())},
	}
}
