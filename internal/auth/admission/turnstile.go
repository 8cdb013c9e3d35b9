package admission

import (
	"container/list"
	"errors"
	"maps"
	"net/netip"
	"sync"
	"time"
)

const (
	// standing is the wait from which a line watches for those who give up.
	standing = 50 * time.Millisecond
	// hurry is how long a line serves its newest first, after one has waited in vain.
	hurry = time.Second
	// Each longRound that a round has lasted earns the next as many turns again, or busy streams would starve new
	// requests. That is far more time than the turns take, and it has a bound, so they do not lengthen the rounds by themselves.
	longRound, maxStretch = 16 * time.Millisecond, 16
)

// These end a wait without a turn.
var (
	ErrOverloaded = errors.New("requests come faster than they can be checked")
	ErrLeft       = errors.New("the client left while it waited")
)

// A turnstile starts new work only as fast as the work under way gets done, so that
// requests wait here, where the order is fair, and not in the scheduler's queue.
//
// It goes by rounds, each of which ends with a lull. The apps that wait divide a round's
// turns between them, and an app's addresses take its turns in rotation.
type turnstile struct {
	turns    int // in a short round
	patience time.Duration
	lull     func()

	mu       sync.Mutex // also guards the gates, lines and waiters
	gates    map[string]*gate
	share    int // of each gate in this round
	rounding bool
}

// A gate is an app's part in the round.
type gate struct {
	taken int
	lines map[netip.Addr]*line
	order list.List // of the lines
}

// A line is one sender's waiters, oldest first.
type line struct {
	address netip.Addr
	gate    *gate
	place   *list.Element
	waiters list.List
	// If it cannot serve all in time, those at its front are about to give up, and their turns would be wasted.
	hurriesUntil time.Time
}

type waiter struct {
	since   time.Time
	line    *line // nil once it has its verdict
	place   *list.Element
	verdict chan error
}

// A Watch calls onGone if the client leaves before stop.
type Watch func(onGone func()) (stop func())

// wait returns nil for a turn. A nil watch is for a client that cannot be watched.
func (t *turnstile) wait(from Sender, evicted <-chan struct{}, watch Watch) error {
	w, stands := t.join(from)
	if w == nil {
		return nil
	}
	if stands && watch != nil {
		defer watch(func() { t.dismiss(w, ErrLeft) })()
	}
	impatient := time.NewTimer(t.patience)
	defer impatient.Stop()
	select {
	case err := <-w.verdict:
		return err
	case <-evicted:
		t.dismiss(w, ErrEvicted)
	case <-impatient.C:
		t.dismiss(w, ErrOverloaded)
	}
	return <-w.verdict
}

// join returns nil if the round has a turn left.
func (t *turnstile) join(from Sender) (w *waiter, stands bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	g := t.gates[from.App]
	if g == nil {
		g = &gate{lines: map[netip.Addr]*line{}}
		t.gates[from.App] = g
	}
	if g.taken < t.share { // and so nobody waits at it
		g.taken++
		return nil, false
	}
	l := g.lines[from.Address]
	if l == nil {
		l = &line{address: from.Address, gate: g}
		g.lines[from.Address], l.place = l, g.order.PushBack(l)
	}
	w = &waiter{since: time.Now(), line: l, verdict: make(chan error, 1)}
	if w.place = l.waiters.PushBack(w); !t.rounding {
		t.rounding = true
		go t.goRound()
	}
	return w, w.since.Sub(l.waiters.Front().Value.(*waiter).since) >= standing
}

func (t *turnstile) dismiss(w *waiter, why error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w.line != nil {
		w.line.hurriesUntil = time.Now().Add(hurry)
		w.decide(why)
	}
}

// goRound runs for as long as any wait.
func (t *turnstile) goRound() {
	for again := true; again; {
		began := time.Now()
		t.lull()
		again = t.beginRound(t.turns * min(1+int(time.Since(began)/longRound), maxStretch))
	}
}

func (t *turnstile) beginRound(turns int) (leftWaiting bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.gates, func(_ string, g *gate) bool { return g.order.Len() == 0 })
	t.share, t.rounding = max(1, turns/max(1, len(t.gates))), false
	now := time.Now()
	for _, g := range t.gates {
		for g.taken = 0; g.taken < t.share && g.order.Len() > 0; g.taken++ {
			g.serve(now)
		}
		t.rounding = t.rounding || g.order.Len() > 0
	}
	return t.rounding
}

func (g *gate) serve(now time.Time) {
	l := g.order.Front().Value.(*line)
	g.order.MoveToBack(l.place)
	next := l.waiters.Front()
	if now.Before(l.hurriesUntil) {
		next = l.waiters.Back()
	}
	next.Value.(*waiter).decide(nil)
}

func (w *waiter) decide(verdict error) {
	l := w.line
	if l.waiters.Remove(w.place); l.waiters.Len() == 0 {
		l.gate.order.Remove(l.place)
		delete(l.gate.lines, l.address)
	}
	w.line = nil
	w.verdict <- verdict
}
