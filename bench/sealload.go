package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/retry"
)

// A sealLoad asks a batcher for seals, and is also the signer beneath it, so as
// to count signatures.
type sealLoad struct {
	hsmpool.Signer
	batcher *hsmpool.Batcher
	// chainHash is random, so its seals prove nothing under a real key.
	chainHash envelope.Digest

	measuring, stopped        atomic.Bool
	signatures, seals, errors atomic.Int64
	latency                   histogram
}

var errStopped = errors.New("the measurement is over")

// loadSigner saturates the signer or, given a rate, asks for that many seals a second.
func loadSigner(ctx context.Context, signer hsmpool.Signer, options hsmpool.Options, rate int, duration time.Duration) (hsmResult, error) {
	l := &sealLoad{Signer: signer}
	_, _ = rand.Read(l.chainHash[:])
	callers := (options.InFlight + 1) * options.BatchSize // one full batch is always waiting
	if rate == 0 {
		options.Queue = callers
	}
	var err error
	if l.batcher, err = hsmpool.NewBatcher(options, hsmpool.ScheduledSigner{Signer: l}); err != nil {
		return hsmResult{}, err
	}
	var generator sync.WaitGroup
	if rate == 0 {
		generator.Go(func() { l.saturate(callers) })
	} else {
		generator.Go(func() { l.offer(rate) })
	}

	_ = sleep(ctx, min(duration/2, warmUp/2)) // the next sleep reports it
	l.measuring.Store(true)
	start := time.Now()
	err = sleep(ctx, duration)
	l.stopped.Store(true)
	seconds, signatures, seals := time.Since(start).Seconds(), float64(l.signatures.Load()), float64(l.seals.Load())
	generator.Wait()
	l.batcher.Close()

	return hsmResult{
		Sessions: options.InFlight, Batch: options.BatchSize,
		SignaturesPerSecond: signatures / seconds, SealsPerSecond: seals / seconds,
		MeanBatch: min(seals/max(signatures, 1), float64(options.BatchSize)), // a batch may straddle the start
		P50:       l.latency.quantile(0.5), P99: l.latency.quantile(0.99), P999: l.latency.quantile(0.999),
		Errors: l.errors.Load(),
	}, err
}

func (l *sealLoad) Sign(message []byte) (envelope.Signature, error) {
	if l.stopped.Load() { // or a long queue would outlast the measurement
		return envelope.Signature{}, errStopped
	}
	signature, err := l.Signer.Sign(message)
	if err == nil && l.measuring.Load() {
		l.signatures.Add(1)
	}
	return signature, err
}

func (l *sealLoad) count(asked time.Duration, err error) {
	switch {
	case !l.measuring.Load():
	case err == nil:
		l.seals.Add(1)
		fallthrough
	case errors.Is(err, errStopped): // it has waited at least this long
		l.latency.add(clock() - asked)
	default:
		l.errors.Add(1)
	}
}

// saturate has each caller ask again as soon as it has its seal.
func (l *sealLoad) saturate(callers int) {
	for i := 0; i < callers && !l.stopped.Load(); i++ {
		var asked time.Duration
		var done func([]byte, error)
		ask := func() {
			asked = clock()
			_ = l.batcher.Submit(l.chainHash, done) // the queue holds every caller, until it closes
		}
		done = func(_ []byte, err error) {
			if l.count(asked, err); !l.stopped.Load() {
				ask()
			}
		}
		ask()
	}
}

// offer asks on a fixed schedule, and times each seal from when it was due, so
// that latency includes every kind of queueing.
func (l *sealLoad) offer(rate int) {
	start := clock()
	for i := 0; !l.stopped.Load(); i++ {
		due := start + time.Duration(float64(i)/float64(rate)*float64(time.Second))
		time.Sleep(due - clock())
		if err := l.batcher.Submit(l.chainHash, func(_ []byte, err error) { l.count(due, err) }); err != nil {
			l.count(due, err)
		}
	}
}

// sleep returns early, with the cause, if ctx ends.
func sleep(ctx context.Context, d time.Duration) error {
	retry.Sleep(ctx, d)
	return context.Cause(ctx)
}
