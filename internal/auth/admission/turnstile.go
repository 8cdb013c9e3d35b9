package admission

import (
	"errors"
	"runtime"
	"sync"
	"time"
)

// A sender is shed once its line is both this long and this slow, so a burst is not.
const (
	longLine = 256
	longWait = 200 * time.Millisecond
)

// ErrOverloaded says that a sender asks for more than its share, and more than is spare.
var ErrOverloaded = errors.New("requests come faster than they can be checked")

// A Turnstile lets a few through at once, from each sender's line in turn.
type Turnstile[Sender comparable] struct {
	mu    sync.Mutex
	free  int
	lines map[Sender][]waiter
	order []Sender // of those with a line
}

type waiter struct {
	since time.Time
	turn  chan struct{}
}

// NewTurnstile returns a Turnstile for width at once.
func NewTurnstile[Sender comparable](width int) *Turnstile[Sender] {
	return &Turnstile[Sender]{free: width, lines: map[Sender][]waiter{}}
}

// Enter waits for a turn, which Leave must end.
func (t *Turnstile[Sender]) Enter(from Sender) error {
	turn, err := t.join(from)
	if turn != nil {
		<-turn
		runtime.Gosched() // a goroutine that is woken would run next, ahead of the open streams
	}
	return err
}

func (t *Turnstile[Sender]) join(from Sender) (turn chan struct{}, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	line := t.lines[from]
	switch {
	case t.free > 0:
		t.free--
		return nil, nil
	case len(line) == 0:
		t.order = append(t.order, from)
	case len(line) >= longLine && time.Since(line[0].since) >= longWait:
		return nil, ErrOverloaded
	}
	turn = make(chan struct{})
	t.lines[from] = append(line, waiter{time.Now(), turn})
	return turn, nil
}

// Leave gives the turn to the next sender.
func (t *Turnstile[Sender]) Leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.order) == 0 {
		t.free++
		return
	}
	next := t.order[0]
	line := t.lines[next]
	close(line[0].turn)
	if t.order = t.order[1:]; len(line) == 1 {
		delete(t.lines, next)
	} else {
		t.lines[next], t.order = line[1:], append(t.order, next)
	}
}
