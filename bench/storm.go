package bench

import (
	"context"
	"sync"
	"time"
)

// storm has all streams ask at the same instant, each on a new connection, as after a restart.
// One that is turned away asks again after the second that Retry-After names.
func (t *trial) storm(result *relayResult) error {
	requests, err := t.signAhead(endlessTool, t.streams)
	if err != nil {
		return err
	}
	defer t.failAfter(stallLimit, "the streams did not open in time")()
	var opening sync.WaitGroup
	opening.Add(t.streams)
	w, begin := &window{tallies: t.tallies.Load()}, make(chan struct{})
	var start time.Duration
	for r := range requests {
		t.spawn(func() error {
			defer opening.Done()
			<-begin
			return t.comeBack(r, start)
		})
	}
	start = clock()
	close(begin)
	opening.Wait()
	w.elapsed = clock() - start
	result.AllServed = w.elapsed.Seconds()
	result.Requests = []outcome{w.outcome("accepted", &w.accepted), w.outcome("shed", &w.shed), w.outcome("cut", &w.cut)}
	return context.Cause(t.ctx)
}

// comeBack returns with the stream's first event, and leaves it open.
func (t *trial) comeBack(r request, start time.Duration) error {
	c := t.partner.newClient(t.ctx, smallBuffer)
	response, err := c.send(r)
	for ; turnedAway(err); response, err = c.send(r) {
		t.count(err, clock()-start)
		if err := sleep(t.ctx, time.Second); err != nil {
			return err
		} else if r, err = t.partner.prepare(t.partner.toolCall(endlessTool), false); err != nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	payload, err := t.payloadsOf(r, response.Body)()
	if err == nil && payload != nil {
		_, err = t.expected.notification.read(payload, 0)
	}
	t.count(err, clock()-start)
	return err
}
