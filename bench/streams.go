package bench

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
)

const openAtOnce = 64

type paddedCounter struct {
	atomic.Int64
	_ [56]byte
}

// streaming measures streams that stay open.
func (t *trial) streaming(result *relayResult) error {
	if err := t.openStreams(); err != nil {
		return err
	}
	if t.interval == never {
		_, err := t.measure()
		return err
	}
	w, err := t.measure(anEvent)
	if err != nil {
		return err
	}
	w.reportEvents(result)
	result.CPUPerEvent, result.Allocations = microseconds(w.cpu)/float64(w.received), t.allocationsPer(w, w.received)
	return nil
}

func (w *window) reportEvents(result *relayResult) {
	result.EventsPerSecond, result.P50, result.P99 = w.perSecond(w.received), w.events.quantile(0.5), w.events.quantile(0.99)
}

// openStreams waits until every stream has had its first event, and then lets them flow.
func (t *trial) openStreams() error {
	defer t.failAfter(stallLimit, "the streams did not open in time")()
	t.received = make([]paddedCounter, t.streams)
	opening := make(chan struct{}, openAtOnce)
	for i := 0; i < t.streams+openAtOnce && t.ctx.Err() == nil; i++ {
		opening <- struct{}{} // the last turns only wait for the others
		if i < t.streams {
			opened := sync.OnceFunc(func() { <-opening })
			t.clients.Go(func() {
				t.fail(fmt.Errorf("stream %d: %w", i, t.consume(i, opened)))
				opened()
			})
		}
	}
	close(t.source.released)
	return context.Cause(t.ctx)
}

func (t *trial) eventsReceived() (total int64) {
	for i := range t.received {
		total += t.received[i].Load()
	}
	return total
}

// consume reads one stream until it fails or is closed.
func (t *trial) consume(stream int, opened func()) error {
	q, due, rest := t.partner.toolCall(endlessTool), t.expected.notification, t.expected.notification
	if t.a2a {
		q = t.partner.message(taskID(stream), true)
		if due, rest = taskEvents(taskID(stream), t.eventBytes); t.partner.older {
			due, rest = due.olderA2A(), rest.olderA2A()
		}
	}
	buffer, timeOneIn := smallBuffer, int64(1)
	if t.interval == flatOut {
		// Odd, so that it samples every place in a burst.
		buffer, timeOneIn = largeBuffer, int64(t.source.burst*3/5)|1
	}
	r, err := t.partner.prepare(q, t.verifies(stream))
	if err != nil {
		return err
	}
	response, err := t.partner.newClient(t.ctx, buffer).send(r)
	if err != nil {
		return err
	}
	next := t.payloadsOf(r, response.Body)
	for number := int64(0); ; number++ {
		payload, err := next()
		if err != nil {
			return err
		}
		// Taken first, so that a window which times this event also counts it.
		tallies := t.tallies.Load()
		t.received[stream].Store(number)
		if payload != nil {
			sent, err := due.read(payload, number)
			if err != nil {
				return err
			}
			if number%timeOneIn == 0 {
				tallies.events.add(clock() - sent)
			}
		}
		if number == 0 {
			due = rest
			opened()
		}
	}
}
