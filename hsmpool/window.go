package hsmpool

import (
	"cmp"
	"time"
)

// These count usual round trips.
const (
	lateTrips = 2   // then a call is late
	loneTrips = 512 // a call has the device to itself at least this often
	// A window that narrowed does not widen for a while, which doubles until widening pays.
	shortRest, longRest = 64, 2048
)

// A window finds how many calls a device works on at once. More would only queue
// inside it, where a batch cannot grow. The yardstick is the time of a call that
// has the device to itself: the window widens while calls in company are as quick,
// and narrows once they are all clearly slower.
type window struct {
	size      int
	slowInRow int // of the calls in company
	rest      int
	restUntil time.Time

	// Moving averages: of all calls, of lone calls, and of how far each lone call is from the one before.
	usual, alone, jitter time.Duration
	lastAlone            time.Time
	lastAloneTook        time.Duration
}

// calls is how many the device should have at once. It is 1 when the yardstick is old,
// or a queue that formed while the device was slow would pass for its speed ever after.
func (w *window) calls() int {
	if time.Since(w.lastAlone) > loneTrips*w.usual {
		return 1
	}
	return max(w.size, 1)
}

func (w *window) lateAfter() time.Duration { return lateTrips * w.usual }

// observe takes a call that succeeded. company is how many the device had once it began, itself included.
func (w *window) observe(took time.Duration, company int) {
	took = max(took, time.Microsecond) // a coarse clock may not have moved
	if w.usual == 0 {
		*w = window{size: 1, rest: shortRest, usual: took, alone: took, lastAloneTook: took}
	}
	w.average(min(took, 3*w.usual), company == 1) // so that one stall counts for little

	margin := w.alone/4 + min(w.jitter, w.alone/4)
	if company > 1 && took > w.alone+margin {
		// A stall of this host slows only the calls that were out, and a queue slows the next ones too.
		if w.slowInRow++; w.slowInRow > company {
			w.narrow(company / 2)
		}
		return
	} else if company > 1 {
		w.slowInRow = 0
	}
	if company >= w.size && max(took, w.usual) <= w.alone+margin/2 && time.Now().After(w.restUntil) {
		if w.size++; company > 1 {
			w.rest = shortRest
		}
	}
}

func (w *window) average(took time.Duration, lone bool) {
	w.usual += (took - w.usual) / 8
	if lone {
		if w.size == 1 { // or gateways that share a device would get used to each other's queues
			w.alone += (took - w.alone) / 16
		}
		w.jitter += ((took - w.lastAloneTook).Abs() - w.jitter) / 16
		w.alone, w.lastAlone, w.lastAloneTook = min(w.alone, took+took/2), time.Now(), took
	}
	w.alone = min(w.alone, w.usual)
}

func (w *window) narrow(size int) {
	if w.slowInRow = 0; size < w.size {
		w.size, w.rest = size, min(2*w.rest, longRest)
		w.restUntil = time.Now().Add(time.Duration(w.rest) * w.alone)
	}
}

// holdBack says how long after the last batch the next should wait, if it is not full, while
// so many are being signed. The wait ends once those are late, so that a hung call cannot close the
// window. It doubles for each batch let through in that way, as the device may only have slowed.
func (p *Pool) holdBack(signing int) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	var useful, doubtful int
	var hold time.Duration
	for _, m := range p.members {
		if m.fault != nil {
			continue
		}
		if hold = max(hold, m.window.lateAfter()); m.suspect() {
			doubtful += m.usefulCalls()
		} else {
			useful += m.usefulCalls()
		}
	}
	excess := signing - cmp.Or(useful, doubtful)
	if excess < 0 {
		return 0
	}
	return hold << min(excess, 3)
}
