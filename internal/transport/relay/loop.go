package relay

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/transport/lull"
)

// A turn ends once it has enough streams to fill the hashing lanes and enough
// bytes to fill a cache, or else after maxSteps. Those that give no frame count, or they could keep it open for ever.
// On a busy gateway a call waits for one turn at each of its steps, so turns are short.
const (
	turnStreams, turnBytes = 16, 256 << 10
	maxSteps               = 32
)

// A step that lasts through a whole such interval loses its worker.
const stuckInterval = 10 * time.Millisecond

// cpus is read before any driver has raised it.
var cpus = runtime.GOMAXPROCS(0)

// A loop steps the streams that have been woken, in that order. It has goroutines only while it has work.
type loop struct {
	mu          sync.Mutex
	first, last *Stream
	waiting     int
	busy, spare []*worker
	watched     bool
	lull        lull.Pipe
}

// The states of a stream in the loop.
const (
	stepping uint32 = iota // or not yet begun, or over
	wokenMeanwhile
	asleep
	queued
)

// Wake has the stream stepped soon.
func (s *Stream) Wake() {
	for {
		switch state := s.state.Load(); {
		case state == queued, state == wokenMeanwhile, s.state.CompareAndSwap(stepping, wokenMeanwhile):
			return
		case s.state.CompareAndSwap(asleep, queued):
			s.sealer.enqueue(s)
			return
		}
	}
}

// sleep follows a step, once its run has been submitted.
func (s *Stream) sleep() {
	if !s.state.CompareAndSwap(stepping, asleep) {
		s.state.Store(queued)
		s.sealer.enqueue(s)
	}
}

// StepAside lets a step take its time. It keeps its goroutine, and the loop goes on in a new one.
func (s *Stream) StepAside() {
	if w := s.worker.Load(); w != nil && w.current.CompareAndSwap(s, nil) {
		go w.run()
	}
}

// enqueue starts another worker only for what would be a whole turn's work.
func (sl *Sealer) enqueue(s *Stream) {
	l := &sl.loop
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.first == nil {
		l.first = s
	} else {
		l.last.next = s
	}
	if l.last, l.waiting = s, l.waiting+1; len(l.busy) >= cpus || l.waiting <= 2*turnStreams*len(l.busy) {
		return
	}
	if len(l.spare) == 0 {
		l.spare = append(l.spare, &worker{turn: turn{sealer: sl}})
	}
	w := l.spare[len(l.spare)-1]
	l.spare, l.busy = l.spare[:len(l.spare)-1], append(l.busy, w)
	if !l.watched {
		l.watched = true
		time.AfterFunc(stuckInterval, l.watch)
	}
	go w.run()
}

// take returns nil if no stream waits. It then retires a worker that has nothing in hand.
func (l *loop) take(w *worker) *Stream {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.first
	if s != nil {
		l.first, s.next, l.waiting = s.next, nil, l.waiting-1
		w.steps++
	} else if l.last = nil; len(w.streams) == 0 {
		l.busy, l.spare = slices.DeleteFunc(l.busy, func(other *worker) bool { return other == w }), append(l.spare, w)
	}
	return s
}

// watch keeps a step that is slow, and has not said so, from holding up the others.
func (l *loop) watch() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watched = len(l.busy) > 0
	for _, w := range l.busy {
		if s := w.current.Load(); s != nil && w.steps == w.stepsSeen {
			s.StepAside()
		}
		w.stepsSeen = w.steps
	}
	for _, w := range l.spare { // a loop that is often at work is not worth starting to watch each time
		l.watched, w.stepsSeen = l.watched || w.steps != w.stepsSeen, w.steps
	}
	if l.watched {
		time.AfterFunc(stuckInterval, l.watch)
	}
}

// A worker takes one turn after another. It belongs to one goroutine at a time.
type worker struct {
	turn
	current          atomic.Pointer[Stream] // whoever clears it has the worker
	steps, stepsSeen uint64                 // guarded by the loop
}

func (w *worker) run() {
	for {
		empty := len(w.streams) == 0
		s := w.sealer.loop.take(w)
		if s == nil && empty {
			return
		} else if s != nil && !w.step(s) {
			return
		}
		if full := w.length >= maxSteps || len(w.streams) >= turnStreams && w.bytes >= turnBytes; full {
			w.submit()
			w.sealer.loop.lull.Await() // for the seals, while the frames are in cache, and for the sockets of calls
		} else if s == nil {
			w.submit()
		}
	}
}

// step reports whether this goroutine still has the worker.
func (w *worker) step(s *Stream) (kept bool) {
	sealer := w.sealer
	s.state.Store(stepping)
	s.worker.Store(w)
	w.current.Store(s)
	s.step()
	if kept = w.current.CompareAndSwap(s, nil); kept {
		w.add(s)
	} else {
		alone := turn{sealer: sealer}
		alone.add(s)
		alone.submit()
	}
	return kept
}
