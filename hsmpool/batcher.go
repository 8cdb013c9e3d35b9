package hsmpool

import (
	"cmp"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// Options tune a Batcher. A zero field takes its default.
type Options struct {
	// BatchSize is the most seals under one signature, 1,024 by default and
	// 4,096 at most. 1 turns batching off.
	BatchSize int
	// InFlight is how many batches may be with the signer at once. The default,
	// one for each CPU, suits a software key.
	InFlight int
	// Queue is how many seals may wait for a batch, 32,768 by default.
	Queue int
	// MaxRate caps the signatures a second, for gateways that share a device.
	// Batches grow to make up for it. By default there is no cap.
	MaxRate int
}

// Once seals have come faster than one a calmInterval for more than a burst, each
// batch gathers for a quarter of the signer's latest time, within these bounds.
// Under load that saves signatures and wake-ups; a lone seal never waits.
const (
	calmInterval     = time.Millisecond
	burst            = 16 * calmInterval
	minPace, maxPace = 500 * time.Microsecond, 5 * time.Millisecond
)

// timerSlack is how far the rate cap makes up for a timer that fired late.
const timerSlack = 2 * time.Millisecond

// A Batcher seals chain hashes. Whatever arrives while the signer is busy
// shares the next signature, so batches grow by themselves as it slows. A Pool
// counts as busy once it has as many batches as its devices work on at once.
type Batcher struct {
	schedule  atomic.Pointer[schedule] // changes under mu
	observer  atomic.Pointer[func(seals int, took time.Duration, err error)]
	batchSize int
	interval  time.Duration // between signatures, under the rate cap
	workers   sync.WaitGroup
	recheck   chan struct{} // tells a gathering worker that its wait may be over

	mu         sync.Mutex
	work       sync.Cond
	queue      ring
	gathering  bool
	calmAt     time.Time // when the seals so far would have been through, at the calm rate
	pacedTill  time.Time // binds only a batch that is not full
	cappedTill time.Time
	lastBatch  time.Time
	heldBack   bool // the gathering batch waits for one that is being signed
	inFlight   int  // the most batches that may be under way
	busy       int  // those that are
	signing    int  // those of them that have no signature yet
	started    int  // workers
	closed     bool
}

// NewBatcher starts a Batcher. Each batch is signed by the valid signer whose
// period began last.
func NewBatcher(options Options, signers ...ScheduledSigner) (*Batcher, error) {
	if options.BatchSize < 0 || options.BatchSize > envelope.MaxLeaves || min(options.InFlight, options.Queue, options.MaxRate) < 0 {
		return nil, fmt.Errorf("batch options out of range: %+v", options)
	}
	b := &Batcher{
		batchSize: cmp.Or(options.BatchSize, 1024),
		recheck:   make(chan struct{}, 1),
		queue:     ring{slots: make([]request, cmp.Or(options.Queue, 32768))},
	}
	if options.MaxRate > 0 {
		b.interval = time.Second / time.Duration(options.MaxRate)
	}
	b.work.L = &b.mu
	b.Reschedule(options.InFlight, signers...)
	return b, nil
}

// Reschedule replaces the signers and Options.InFlight, and returns once the old
// signers are no longer in use. It must not follow Close.
func (b *Batcher) Reschedule(inFlight int, signers ...ScheduledSigner) {
	b.mu.Lock()
	old := b.schedule.Swap(newSchedule(signers))
	for b.inFlight = cmp.Or(inFlight, runtime.GOMAXPROCS(0)); b.started < b.inFlight; b.started++ {
		b.workers.Go(b.run)
	}
	b.work.Broadcast()
	b.mu.Unlock()
	if old != nil {
		old.batches.Wait()
	}
}

// Submit queues a chain hash without waiting, or returns ErrOverloaded. If it
// returns nil, done is called exactly once, with the seal record or an error.
// done must neither block nor keep the record.
func (b *Batcher) Submit(chainHash envelope.Digest, done func(seal []byte, err error)) error {
	_, err := b.SubmitAll([]envelope.Digest{chainHash}, []func([]byte, error){done})
	return err
}

// SubmitAll is Submit for several at once, which then share a signature if the
// batch has room. With an error, only the first few were queued.
func (b *Batcher) SubmitAll(chainHashes []envelope.Digest, done []func(seal []byte, err error)) (queued int, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return 0, ErrUnavailable
	}
	wasFull := b.queue.len >= b.batchSize
	for queued < len(done) && b.queue.push(request{chainHashes[queued], done[queued]}) {
		queued++
	}
	if !b.gathering {
		b.work.Signal()
	} else if !wasFull && b.queue.len >= b.batchSize {
		nudge(b.recheck)
	}
	if queued < len(done) {
		return queued, ErrOverloaded
	}
	return queued, nil
}

func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// Ready says whether to take on new work. It reports ErrOverloaded at half the
// queue, which leaves the other half to answers that are under way.
func (b *Batcher) Ready() error {
	signer, err := b.schedule.Load().signer(time.Now())
	if err != nil {
		return err
	}
	if err := signer.Ready(); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.closed:
		return ErrUnavailable
	case 2*b.queue.len >= len(b.queue.slots):
		return ErrOverloaded
	}
	return nil
}

// Close finishes the queued seals and stops.
func (b *Batcher) Close() {
	b.mu.Lock()
	b.closed = true
	b.work.Broadcast()
	b.mu.Unlock()
	b.workers.Wait()
}

func (b *Batcher) run() {
	var batch batch
	timer := time.NewTimer(0)
	for b.gather(&batch, timer) {
		signature, err := batch.sign()
		b.mu.Lock()
		if b.signing--; b.heldBack {
			nudge(b.recheck)
		}
		b.mu.Unlock()
		batch.answer(signature, err)
		if signed := b.observer.Load(); signed != nil {
			(*signed)(len(batch.waiting), batch.signingTook, err)
		}
		batch.schedule.batches.Done()
	}
}

// gather waits for a batch. One worker gathers at a time.
func (b *Batcher) gather(batch *batch, timer *time.Timer) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if batch.reset() > 0 {
		b.busy--
	}
	for b.gathering || b.queue.len == 0 || b.busy >= b.inFlight {
		if b.closed {
			return false
		}
		b.work.Wait()
	}
	if batch.signingTook > minPace {
		b.yield()
	}
	for wait := b.untilNextBatch(); wait > 0 && !b.closed; wait = b.untilNextBatch() {
		b.gathering = true
		b.mu.Unlock()
		timer.Reset(wait)
		select {
		case <-timer.C:
		case <-b.recheck:
		}
		b.mu.Lock()
		b.gathering = false
	}
	size := min(b.queue.len, b.batchSize)
	for range size {
		batch.add(b.queue.pop())
	}
	batch.schedule, b.busy = b.schedule.Load(), b.busy+1
	batch.schedule.batches.Add(1)
	now := time.Now()
	excess := min(max(b.calmAt.Sub(now), 0)+time.Duration(size)*calmInterval, 2*burst)
	if b.calmAt = now.Add(excess); excess > burst {
		b.pacedTill = now.Add(min(max(batch.signingTook/4, minPace), maxPace))
	}
	b.signing, b.lastBatch, b.heldBack = b.signing+1, now, false
	b.cappedTill = now.Add(max(b.cappedTill.Sub(now), -timerSlack) + b.interval)
	if b.queue.len > 0 {
		b.work.Signal()
	}
	return true
}

// yield lets the streams that are ready to run join the batch. A call into a driver
// may keep its scheduler slot to the end, and each of them would wait for one such call.
func (b *Batcher) yield() {
	b.gathering = true
	b.mu.Unlock()
	runtime.Gosched()
	b.mu.Lock()
	b.gathering = false
}

// untilNextBatch holds no full batch back for the signer's sake, as it could gain nothing by waiting.
func (b *Batcher) untilNextBatch() time.Duration {
	if b.queue.len >= b.batchSize {
		return time.Until(b.cappedTill)
	}
	var hold time.Duration
	signer, _ := b.schedule.Load().signer(time.Now()) // signing reports the lack of one
	if pool, ok := signer.(*Pool); ok {
		hold = pool.holdBack(b.signing)
	}
	b.heldBack = hold > 0
	return max(time.Until(b.cappedTill), time.Until(b.pacedTill), time.Until(b.lastBatch.Add(hold)))
}
