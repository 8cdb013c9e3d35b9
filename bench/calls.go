package bench

import (
	"io"
	"sync/atomic"
	"time"
)

// wholeCalls measures calls that are answered at once.
func (t *trial) wholeCalls(result *relayResult) error {
	if t.a2a { // a repeated messageId would be answered from the ledger
		return t.measureCalls(result, func(n int) question { return t.partner.message(taskID(n), false) }, t.callWhole)
	}
	return t.measureCalls(result, func(int) question { return t.partner.toolCall(wholeTool) }, t.callWhole)
}

// shortStreams measures the time to a stream's first event.
func (t *trial) shortStreams(result *relayResult) error {
	return t.measureCalls(result, func(int) question { return t.partner.toolCall(shortTool) }, t.callShort)
}

// measureCalls has each client make a call once in every interval. They are spread evenly over it.
func (t *trial) measureCalls(result *relayResult, nth func(int) question, call func(*client, request) (time.Duration, error)) error {
	var calls atomic.Int64
	for i := range t.streams {
		c, due := t.partner.newClient(t.ctx, smallBuffer), clock()+t.interval*time.Duration(i)/time.Duration(t.streams)
		t.spawn(func() error {
			for ; ; due += t.interval {
				n := int(calls.Add(1) - 1)
				r, err := t.partner.prepare(nth(n), t.verifies(n))
				if err != nil {
					return err
				}
				time.Sleep(due - clock())
				latency, err := call(c, r)
				if err != nil {
					return err
				}
				t.tallies.Load().accepted.add(latency)
			}
		})
	}
	w, err := t.measure(aCall)
	if err != nil {
		return err
	}
	count := w.accepted.count()
	result.CallsPerSecond, result.CPUPerCall, result.Allocations = w.perSecond(count), microseconds(w.cpu)/float64(count), t.allocationsPer(w, count)
	result.P50, result.P99 = w.accepted.quantile(0.5), w.accepted.quantile(0.99)
	return nil
}

// callWhole returns the time to the answer's last byte.
func (t *trial) callWhole(c *client, r request) (time.Duration, error) {
	start := clock()
	response, err := c.send(r)
	if err != nil {
		return 0, err
	}
	body, _ := io.ReadAll(response.Body) // finish meets the same error
	latency := clock() - start
	if err := c.finish(response); err != nil {
		return 0, err
	}
	return latency, t.checkWhole(r, response, body)
}

// callShort reads a whole short stream, and returns the time to its first event.
func (t *trial) callShort(c *client, r request) (latency time.Duration, err error) {
	start := clock()
	response, err := c.send(r)
	if err != nil {
		return 0, err
	}
	next := t.payloadsOf(r, response.Body)
	for number := range int64(shortEvents) {
		payload, err := next()
		if number == 0 {
			latency = clock() - start
		}
		if err == nil && payload != nil {
			_, err = t.expected.shortShape(number).read(payload, number)
		}
		if err != nil {
			return 0, err
		}
	}
	return latency, c.finish(response)
}
