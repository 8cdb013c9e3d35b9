package bench

import (
	"context"
	"crypto/rand"
	"math"
	mathrand "math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/retry"
)

// A sealLoad asks each gateway's batcher for seals, and counts them in phases.
type sealLoad struct {
	setting
	rate      int // 0 saturates
	simulated bool
	// chainHash is random, so its seals prove nothing under a real key.
	chainHash envelope.Digest

	batchers []*hsmpool.Batcher
	// A pool is closed before its batcher, which fails what is queued. Any other signer is closed after it.
	closeFirst, closeLast []func()
	generators            sync.WaitGroup
	running               context.Context
	stop                  context.CancelFunc
	current               atomic.Pointer[phase] // nil while warming up
	phases                []*phase
}

// A phase counts the seals that were answered during it.
type phase struct {
	began, ended              time.Duration
	cpu                       time.Duration
	signatures, seals, errors atomic.Int64
	latency                   histogram
}

// load opens the gateways' signers, and returns once the load on them has warmed up.
func (r *hsmRun) load(s setting, rate int, cable *cable) (*sealLoad, error) {
	l := &sealLoad{setting: s, rate: rate, simulated: r.Simulated}
	l.running, l.stop = context.WithCancel(context.Background())
	_, _ = rand.Read(l.chainHash[:])
	options := hsmpool.Options{InFlight: max(s.Devices, 1) * s.Sessions, BatchSize: s.Batch}
	if rate == 0 {
		options.Queue = (options.InFlight + 1) * s.Batch // one full batch is always waiting
	}
	for range r.Gateways {
		signer, closeSigner, err := r.open(s, cable)
		if err == nil {
			err = l.addGateway(signer, closeSigner, options)
		}
		if err != nil {
			l.finish()
			return nil, err
		}
	}
	for i, batcher := range l.batchers {
		if rate == 0 {
			l.generators.Go(func() { l.saturate(batcher, options.Queue) })
		} else {
			l.generators.Go(func() { l.offer(batcher, float64(rate)/float64(r.Gateways), uint64(i)) })
		}
	}
	_ = sleep(r.ctx, min(r.Duration/2, warmUp/2)) // the next sleep reports it
	return l, nil
}

func (l *sealLoad) addGateway(signer hsmpool.Signer, closeSigner func(), options hsmpool.Options) error {
	if _, isPool := signer.(*hsmpool.Pool); isPool { // unwrapped, or the batcher could not ask it how many calls are useful
		l.closeFirst = append(l.closeFirst, closeSigner)
	} else {
		signer, l.closeLast = stoppable{signer, l}, append(l.closeLast, closeSigner)
	}
	batcher, err := hsmpool.NewBatcher(options, hsmpool.ScheduledSigner{Signer: signer})
	if err != nil {
		return err
	}
	batcher.Observe(func(_ int, _ time.Duration, err error) {
		if p := l.current.Load(); p != nil && err == nil && !l.isStopped() {
			p.signatures.Add(1)
		}
	})
	l.batchers, l.closeFirst = append(l.batchers, batcher), append(l.closeFirst, batcher.Close)
	return nil
}

// A stoppable signer keeps a long queue from outlasting the measurement.
type stoppable struct {
	hsmpool.Signer
	load *sealLoad
}

func (s stoppable) Sign(message []byte) (envelope.Signature, error) {
	if s.load.isStopped() {
		return envelope.Signature{}, hsmpool.ErrUnavailable
	}
	return s.Signer.Sign(message)
}

func (l *sealLoad) isStopped() bool { return l.running.Err() != nil }

// next ends a phase, and begins another.
func (l *sealLoad) next() {
	l.endPhase()
	p := &phase{began: clock(), cpu: -ownCPU()}
	l.phases = append(l.phases, p)
	l.current.Store(p)
}

func (l *sealLoad) endPhase() {
	if p := l.current.Load(); p != nil {
		p.ended, p.cpu = clock(), p.cpu+ownCPU()
	}
}

// ownCPU is 0 where the system does not tell.
func ownCPU() time.Duration {
	used, _ := usageOf(os.Getpid())
	return used.cpu
}

// finish stops the load, closes the signers, and returns a result for each phase.
func (l *sealLoad) finish() (results []hsmResult) {
	l.stop()
	l.endPhase()
	l.generators.Wait()
	for _, closeOne := range slices.Concat(l.closeFirst, l.closeLast) {
		closeOne()
	}
	for _, p := range l.phases {
		results = append(results, l.result(p))
	}
	return results
}

func (l *sealLoad) result(p *phase) hsmResult {
	seconds, signatures, seals := max((p.ended-p.began).Seconds(), 1e-9), float64(p.signatures.Load()), float64(p.seals.Load())
	due := float64(l.rate) * seconds
	meanBatch := min(seals/max(signatures, 1), float64(l.Batch)) // a batch may straddle the start
	return hsmResult{
		setting: l.setting, Offered: l.rate, Seconds: seconds, Simulated: l.simulated,
		SignaturesPerSecond: signatures / seconds, SealsPerSecond: seals / seconds,
		MeanBatch: meanBatch,
		P50:       p.latency.quantile(0.5), P99: p.latency.quantile(0.99), P999: p.latency.quantile(0.999), Worst: p.latency.quantile(1),
		Errors: p.errors.Load(), HostCPU: p.cpu.Seconds() / seconds / float64(cores),
		// Batches land whole, and the load itself is random.
		Carried: l.rate > 0 && p.errors.Load() == 0 && seals >= 0.98*due-meanBatch-3*math.Sqrt(due),
	}
}

func (l *sealLoad) count(asked time.Duration, err error) {
	switch p := l.current.Load(); {
	case p == nil:
	case l.isStopped(): // it was cut short, and has waited at least this long
		p.latency.add(clock() - asked)
	case err == nil:
		p.seals.Add(1)
		p.latency.add(clock() - asked)
	default:
		p.errors.Add(1)
	}
}

// saturate has each caller ask again as soon as it has its seal.
func (l *sealLoad) saturate(batcher *hsmpool.Batcher, callers int) {
	for i := 0; i < callers && !l.isStopped(); i++ {
		var asked time.Duration
		var done func([]byte, error)
		ask := func() {
			asked = clock()
			_ = batcher.Submit(l.chainHash, done) // the queue holds every caller, until it closes
		}
		done = func(_ []byte, err error) {
			if l.count(asked, err); !l.isStopped() {
				ask()
			}
		}
		ask()
	}
}

// offer asks at random moments, as independent callers do, and the same ones in each run.
// It times each seal from when it was due, so that latency includes every kind of queueing.
func (l *sealLoad) offer(batcher *hsmpool.Batcher, perSecond float64, seed uint64) {
	random, start, seconds := mathrand.New(mathrand.NewPCG(seed, 0)), clock(), 0.0
	for !l.isStopped() {
		seconds += random.ExpFloat64() / perSecond
		due := start + time.Duration(seconds*float64(time.Second))
		if early := due - clock(); early > 0 && !retry.Sleep(l.running, early) {
			return
		}
		if err := batcher.Submit(l.chainHash, func(_ []byte, err error) { l.count(due, err) }); err != nil {
			l.count(due, err)
		}
	}
}

// sleep returns early, with the cause, if ctx ends.
func sleep(ctx context.Context, d time.Duration) error {
	retry.Sleep(ctx, d)
	return context.Cause(ctx)
}
