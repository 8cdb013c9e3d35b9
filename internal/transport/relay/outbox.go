package relay

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/internal/transport/sock"
)

// A stream stops reading its source while this much is unsealed or unwritten.
const (
	maxPendingRuns  = 16
	maxPendingBytes = 1 << 20
)

// What a step reads is paid for by the source, and then by the outbox while it waits there. A stream reads ahead
// only while its app has room to spare. To fall behind, it pays for what the kernel then holds at both its sockets.
const (
	freeBytes   = 8 << 10
	socketBytes = 512 << 10
	// shortPatience takes the place of the write timeout for a receiver that cannot pay.
	shortPatience = time.Second
)

var errStalled = fmt.Errorf("the client has stopped reading, and %w", memory.ErrFull)

// A run is the frames that one seal covers.
type run struct {
	frames   []byte
	size     int // as counted in the outbox
	sealed   bool
	progress Progress

	outbox *outbox
	onSeal func([]byte, error) // bound once, so that a seal allocates nothing
}

// Runs are shared by all streams, so that a quiet one holds no buffer.
var runs sync.Pool

func newRun() *run {
	r, pooled := runs.Get().(*run)
	if !pooled {
		r = new(run)
		r.onSeal = r.finish
	}
	return r
}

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
		o.abort(err)
		return
	}
	r.frames = envelope.AppendSeal(r.frames, seal)
	o.mu.Lock()
	defer o.mu.Unlock()
	r.sealed = true
	o.deliver()
}

// An outbox sends one stream's runs in order, while their seals come back in
// any. It has a goroutine only while the receiver is behind.
type outbox struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	owner  sock.Waker
	to     Receiver
	beat   time.Duration

	mu       sync.Mutex
	pending  []*run
	bytes    int
	backlog  int // at most, what the receiver has yet to flush
	paid     memory.Buffer
	sent     Progress
	flushing bool
	awaiting sock.Waker // who is to look again at the next delivery, or nil
	heart    *time.Timer
	closed   bool
	silent   bool // since the last beat
}

func (o *outbox) open(ctx context.Context, cancel context.CancelCauseFunc, owner sock.Waker, to Receiver, beat time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ctx, o.cancel, o.owner, o.to, o.beat, o.paid.Hold = ctx, cancel, owner, to, beat, memory.Of(ctx)
	o.heart, o.silent = time.AfterFunc(beat, o.keepAlive), true
}

func (o *outbox) abort(cause error) {
	o.cancel(cause)
	o.owner.Wake()
}

// close returns once nothing more will be sent. It gives back what was paid, as a task's turn may keep the call's Hold for long.
func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.heart.Stop()
	o.paid.Shrink(0)
	o.closed = true
}

func (o *outbox) mayWrite() bool { return !o.closed && !o.flushing && o.ctx.Err() == nil }

// add must come before the run is submitted.
func (o *outbox) add(r *run) {
	r.outbox, r.size = o, len(r.frames)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending, o.bytes = append(o.pending, r), o.bytes+r.size
	o.paid.Inherit(o.owed())
}

// hasRoom is the back-pressure. Without room, the stream is woken when there may be some.
func (o *outbox) hasRoom() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	room := len(o.pending) < maxPendingRuns && o.bytes < maxPendingBytes && (o.owed() == 0 || o.paid.Hold.Spare())
	if !room {
		o.awaiting = o.owner
	}
	return room
}

// drain waits until the receiver has everything, and then closes the outbox before a
// comment can follow. A receiver that leaves with everything has aborted nothing.
func (o *outbox) drain() (delivered bool) {
	for woken := sock.NewBell(); ; {
		aborted := o.ctx.Err() != nil
		o.mu.Lock()
		delivered = len(o.pending) == 0 && !o.flushing
		o.closed, o.awaiting = delivered, woken
		if o.mu.Unlock(); delivered || aborted {
			return delivered
		}
		retry.Await(o.ctx, woken)
	}
}

func (o *outbox) owed() int { return max(o.bytes+o.backlog-freeBytes, 0) }

func (o *outbox) progress() Progress {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.sent
}

// deliver sends the runs whose turn has come.
func (o *outbox) deliver() {
	for len(o.pending) > 0 && o.pending[0].sealed && o.mayWrite() {
		r := o.pending[0]
		o.sent, o.silent = r.progress, false
		if !o.send(r.frames) {
			return
		}
		o.pending, o.bytes = slices.Delete(o.pending, 0, 1), o.bytes-r.size
		r.recycle()
	}
	if o.paid.Shrink(o.owed()); o.awaiting != nil {
		o.awaiting.Wake()
		o.awaiting = nil
	}
}

func (o *outbox) send(data []byte) (ok bool) {
	taken, err := o.to.Send(data)
	if o.flushing = !taken || err != nil; err != nil {
		o.abort(err)
	} else if !taken {
		o.backlog = len(data)
		go o.flush()
	}
	return err == nil
}

func (o *outbox) flush() {
	if o.paid.Hold.Try(socketBytes) == nil {
		defer o.paid.Hold.Give(socketBytes)
	} else {
		defer time.AfterFunc(shortPatience, func() { o.abort(errStalled) }).Stop()
	}
	if err := o.to.Flush(); err != nil {
		o.abort(err)
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.flushing, o.backlog = false, 0
	o.deliver()
}

// keepAlive runs on every beat, so that no event touches a timer.
func (o *outbox) keepAlive() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.silent && o.mayWrite() {
		o.send([]byte(sse.KeepAlive))
	}
	if o.silent = !o.silent; !o.closed {
		o.heart.Reset(o.beat)
	}
}
