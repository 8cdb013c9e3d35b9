package bench

import (
	"bytes"
	"errors"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/retry"
)

const (
	bystanderRate = 200 // calls a second
	flooders      = 64  // of each kind
)

// flood measures the second partner's streams and calls, first in calm and then while the first partner floods.
func (t *trial) flood(result *relayResult) error {
	if err := t.openStreams(); err != nil {
		return err
	}
	t.offer(bystanderRate, t.signAsNeeded())
	calm, err := t.measure(aCall)
	if err != nil {
		return err
	}
	var held atomic.Int64
	for range flooders {
		t.spawn(func() error { return t.floodWithStreams(&held) })
		t.spawn(t.floodWithBadSignatures)
	}
	t.awaitFirstRefusal()
	w, err := t.measure(anEvent, aForgery)
	if err != nil {
		return err
	}
	w.reportEvents(result)
	result.FloodStreams = float64(held.Load())
	result.Requests = append(append([]outcome{calm.outcome("calm", &calm.accepted)}, w.offeredOutcomes()...),
		w.outcome("flood_opened", &w.floodOpened), w.outcome("flood_refused", &w.floodRefused), w.outcome("flood_bad_signature", &w.floodForged))
	return nil
}

// awaitFirstRefusal gives the flood time to reach its limit of streams.
func (t *trial) awaitFirstRefusal() {
	for end := clock() + 3*t.duration; clock() < end && t.tallies.Load().floodRefused.count() == 0; {
		if sleep(t.ctx, 10*time.Millisecond) != nil {
			return
		}
	}
}

func (t *trial) signAsNeeded() <-chan request {
	requests := make(chan request)
	t.spawn(func() error {
		defer close(requests)
		for i := 0; ; i++ {
			r, err := t.partner.prepare(t.partner.toolCall(wholeTool), t.verifies(i))
			if err != nil {
				return err
			}
			if retry.Send(t.ctx, requests, r) != nil {
				return nil
			}
		}
	})
	return requests
}

func turnedAway(err error) bool { return errors.Is(err, errShed) || errors.Is(err, errCut) }

// floodWithStreams asks for paced streams without a pause, and keeps all that it gets.
func (t *trial) floodWithStreams(held *atomic.Int64) error {
	flooder := t.deployment.first
	c := flooder.newClient(t.ctx, smallBuffer)
	for {
		r, err := flooder.prepare(flooder.toolCall(endlessTool), false)
		if err != nil {
			return err
		}
		start := clock()
		response, err := c.send(r)
		if turnedAway(err) {
			t.tallies.Load().floodRefused.add(clock() - start)
			continue
		} else if err != nil {
			return err
		}
		t.tallies.Load().floodOpened.add(clock() - start)
		held.Add(1)
		holder := c
		t.clients.Go(func() {
			_ = holder.finish(response) // the gateway may end a flooder's streams
			held.Add(-1)
		})
		c = flooder.newClient(t.ctx, smallBuffer)
	}
}

// floodWithBadSignatures repeats a request that was changed after signing, which only a verification can tell.
func (t *trial) floodWithBadSignatures() error {
	r, err := t.deployment.first.prepare(t.deployment.first.toolCall(wholeTool), false)
	if err != nil {
		return err
	}
	r.wire = bytes.Replace(r.wire, []byte("Mcp-Name: "+wholeTool), []byte("Mcp-Name: "+shortTool), 1)
	for c := t.deployment.first.newClient(t.ctx, smallBuffer); ; {
		start := clock()
		switch _, err := c.send(r); {
		case err == nil:
			return errors.New("the gateway accepted a bad signature")
		case !errors.Is(err, errForged) && !turnedAway(err):
			return err
		}
		t.tallies.Load().floodForged.add(clock() - start)
	}
}
