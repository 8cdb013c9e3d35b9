package hsmpool

import (
	"slices"
	"time"
)

// A race is the calls that are out for one message: the first, and one more on another
// device for each that is late. It is decided once, by the first good result or else by the
// last failure. The other calls end by themselves, and count for their devices' health.
type race struct {
	pool  *Pool
	use   keyUse
	input []byte
	done  chan struct{} // closed once it is decided

	// Guarded by pool.mu until then.
	out     int
	decided bool
	output  []byte
	err     error
	failed  *member // the last that did
}

// race returns once the race that begins with this call is decided.
func (p *Pool) race(first *call, use keyUse, input []byte) *race {
	r := &race{pool: p, use: use, input: input, done: make(chan struct{}), out: 1}
	go r.run(first)
	<-r.done
	return r
}

func (r *race) run(c *call) {
	alarm := time.AfterFunc(c.lateAfter, func() {
		c.member.locked(func() {
			if !c.ended {
				c.late = true
				c.member.late++
				r.wantAnother()
				r.pool.hedge()
			}
		})
	})
	output, err := r.use(c, r.input)
	alarm.Stop()

	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	if r.out--; !r.decided {
		if r.output, r.err = output, err; err != nil {
			r.failed = c.member
		}
		if r.decided = err == nil || r.out == 0; r.decided {
			close(r.done)
		}
		r.wantAnother()
	}
	c.member.release(c, err)
}

// wantAnother needs the lock.
func (r *race) wantAnother() {
	if !r.decided && !slices.Contains(r.pool.overdue, r) {
		r.pool.overdue = append(r.pool.overdue, r)
	}
}

// hedge gives each overdue race a session of a device that has no late call, if one is idle. It runs
// whenever a session is released, so these go before new messages. It needs the lock.
func (p *Pool) hedge() {
	p.overdue = slices.DeleteFunc(p.overdue, func(r *race) bool {
		if r.decided || p.closed {
			return true
		}
		m := p.leastBusy(r.failed)
		if m == nil || m == r.failed || m.suspect() {
			return false
		}
		r.out++
		go r.run(m.take())
		return true
	})
}
