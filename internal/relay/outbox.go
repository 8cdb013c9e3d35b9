package relay

import (
	"slices"
	"sync"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// A stream stops reading its source while this much is unsealed or unwritten.
const (
	maxPendingRuns  = 16
	maxPendingBytes = 1 << 20
)

// A run is the frames that one seal covers.
type run struct {
	frames   []byte
	size     int // as counted in the outbox
	last     bool
	sealed   bool
	progress Progress

	outbox *outbox
	onSeal func([]byte, error) // bound once, so that a seal allocates nothing
}

// Runs are shared by all streams, so that a quiet one holds no buffer.
var runs = sync.Pool{New: func() any {
	r := new(run)
	r.onSeal = r.finish
	return r
}}

func newRun() *run { return runs.Get().(*run) }

func (r *run) recycle() {
	if cap(r.frames) <= 4*maxPendingBytes {
		*r = run{frames: r.frames[:0], onSeal: r.onSeal}
		runs.Put(r)
	}
}

// finish is called by the batcher.
func (r *run) finish(seal []byte, err error) {
	o := r.outbox
	if err != nil {
		o.fail(err)
		return
	}
	r.frames = envelope.AppendSeal(r.frames, seal)
	o.mu.Lock()
	r.sealed = true
	o.mu.Unlock()
	o.writable.Signal()
}

// An outbox keeps one stream's runs in order while their seals come back in any.
type outbox struct {
	mu       sync.Mutex
	writable sync.Cond
	room     sync.Cond
	pending  []*run
	bytes    int
	nudged   bool
	err      error
}

func (o *outbox) init() { o.writable.L, o.room.L = &o.mu, &o.mu }

// add must come before the run is submitted.
func (o *outbox) add(r *run) {
	r.outbox, r.size = o, len(r.frames)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending, o.bytes = append(o.pending, r), o.bytes+r.size
}

// awaitRoom is the back-pressure.
func (o *outbox) awaitRoom() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.err == nil && (len(o.pending) >= maxPendingRuns || o.bytes >= maxPendingBytes) {
		o.room.Wait()
	}
	return o.err
}

// next waits for the oldest run to be sealed. After a nudge it returns nil.
func (o *outbox) next() (*run, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.err == nil {
		if len(o.pending) > 0 && o.pending[0].sealed {
			r := o.pending[0]
			o.pending, o.bytes = slices.Delete(o.pending, 0, 1), o.bytes-r.size
			o.room.Signal()
			return r, nil
		}
		if o.nudged {
			o.nudged = false
			return nil, nil
		}
		o.writable.Wait()
	}
	return nil, o.err
}

func (o *outbox) nudge() {
	o.mu.Lock()
	o.nudged = true
	o.mu.Unlock()
	o.writable.Signal()
}

// fail stops both ends for good.
func (o *outbox) fail(err error) {
	o.mu.Lock()
	if o.err == nil {
		o.err = err
	}
	o.mu.Unlock()
	o.writable.Signal()
	o.room.Signal()
}
