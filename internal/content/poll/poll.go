// Package poll looks at an upstream on an interval, and sooner when there is cause.
package poll

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/retry"
)

const (
	// minPause lies between any two looks, whatever callers and upstreams do.
	minPause = 100 * time.Millisecond
	// restFactor keeps the looks that are only asked for to a quarter of the time.
	restFactor = 3
	// quick is the longest look that is waited for without good cause.
	quick = 500 * time.Millisecond
	// patience is how long a call waits for a look that it needs.
	patience = 10 * time.Second
	// staleIntervals is for how long the last look is believed.
	staleIntervals = 3
)

var errSlow = errors.New("the upstream is being looked at again, and that has not finished")

// An outcome is that of one look. They are numbered from 1.
type outcome struct {
	number uint64
	err    error
	ended  time.Time
	took   time.Duration
}

// A Poller makes one look at a time, which serves all who asked before it began.
type Poller struct {
	interval       time.Duration
	urgent, wanted chan struct{} // each has room for one
	// vacant has the look once Run has ended. A call that began before a reload may still need one, and then makes it itself.
	vacant chan func(context.Context) error

	mu    sync.Mutex
	begun uint64
	due   uint64 // no look before this one is believed
	last  outcome
	next  chan struct{} // closed when last is replaced
}

// New returns a Poller, which must be Run.
func New(interval time.Duration) *Poller {
	return &Poller{
		interval: interval, urgent: make(chan struct{}, 1), wanted: make(chan struct{}, 1),
		vacant: make(chan func(context.Context) error, 1), next: make(chan struct{}),
	}
}

// Run calls look until ctx ends, and report with a failure that is news. After a failure it looks again sooner.
func (p *Poller) Run(ctx context.Context, look func(context.Context) error, report func(error)) {
	defer func() { p.vacant <- look }()
	backoff := retry.Backoff{First: minPause, Last: min(p.interval, 5*time.Second)}
	var reported time.Time
	for ctx.Err() == nil {
		o, rest := p.lookOnce(ctx, look), p.interval
		if o.err == nil {
			backoff.Reset()
			reported = time.Time{}
		} else if rest = backoff.Next(); ctx.Err() == nil && time.Since(reported) > p.interval {
			report(o.err)
			reported = o.ended
		}
		p.rest(ctx, rest, o.took)
	}
}

func (p *Poller) lookOnce(ctx context.Context, look func(context.Context) error) outcome {
	p.mu.Lock()
	p.begun++
	o, began := outcome{number: p.begun}, time.Now()
	drain(p.urgent)
	drain(p.wanted)
	p.mu.Unlock()

	o.err = look(ctx)
	o.ended, o.took = time.Now(), time.Since(began)
	if o.err != nil && ctx.Err() != nil { // which says nothing of the upstream
		return o
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.next)
	p.last, p.next = o, make(chan struct{})
	return o
}

func (p *Poller) rest(ctx context.Context, longest, took time.Duration) {
	over, rested := time.After(longest), time.After(restFactor*took)
	retry.Sleep(ctx, minPause)
	for wanted := (<-chan struct{})(nil); ; wanted = p.wanted {
		select {
		case <-rested:
			continue
		case <-wanted:
		case <-p.urgent:
		case <-over:
		case <-ctx.Done():
		}
		return
	}
}

// Suspect has nothing believed until a new look has been made.
func (p *Poller) Suspect() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.due = p.begun + 1
	retry.Nudge(p.urgent)
}

// Failed is Suspect for a server that is gone. On a weaker sign, calls wait only
// where a look is quick, or whoever can cause the sign could hold up everybody.
func (p *Poller) Failed(gone bool) {
	if _, isQuick := p.Ask(); gone || isQuick {
		p.Suspect()
	}
}

// Ask has a new look made soon, and keeps no call waiting.
func (p *Poller) Ask() (number uint64, isQuick bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	retry.Nudge(p.wanted)
	return p.begun + 1, p.last.took < quick
}

// Refresh has each make a new look, and waits for those that are quick.
func Refresh(ctx context.Context, pollers ...*Poller) {
	ctx, cancel := context.WithTimeout(ctx, (restFactor+1)*quick)
	defer cancel()
	awaited := make(map[*Poller]uint64, len(pollers))
	for _, p := range pollers {
		if number, isQuick := p.Ask(); isQuick {
			awaited[p] = number
		}
	}
	for p, number := range awaited {
		_, _ = p.reach(ctx, number) // Await tells of a failure
	}
}

// Tried waits for the first look, whatever comes of it.
func (p *Poller) Tried(ctx context.Context) error {
	_, err := p.reach(ctx, 1)
	return err
}

// Await returns nil once a look can be believed: it succeeded lately, and began after all suspicion so far.
func (p *Poller) Await(ctx context.Context) error {
	if err := p.Tried(ctx); err != nil {
		return err
	}
	needed, believed := p.need()
	if believed {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errSlow)
	defer cancel()
	o, err := p.reach(ctx, needed)
	return errors.Join(err, o.err)
}

func (p *Poller) need() (number uint64, believed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.last.err == nil && p.last.number >= p.due && time.Since(p.last.ended) < staleIntervals*max(p.interval, minPause) {
		return 0, true
	}
	if number = max(p.due, p.last.number+1); number > p.begun {
		retry.Nudge(p.urgent)
	}
	return number, false
}

// reach waits for a look, or a later one.
func (p *Poller) reach(ctx context.Context, number uint64) (outcome, error) {
	for {
		p.mu.Lock()
		last, next := p.last, p.next
		p.mu.Unlock()
		if last.number >= number {
			return last, nil
		} else if ctx.Err() != nil {
			return outcome{}, context.Cause(ctx)
		}
		select {
		case <-next:
		case look := <-p.vacant:
			p.lookOnce(ctx, look)
			p.vacant <- look
		case <-ctx.Done():
		}
	}
}

func drain(c <-chan struct{}) {
	select {
	case <-c:
	default:
	}
}
