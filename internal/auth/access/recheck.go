package access

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

const (
	batchQuestions    = 500
	parallelism       = 8
	issuerParallelism = 32
)

// A batch is one call to the PDP. Each group of watches shares its questions.
type batch struct {
	groups    [][]*Watch
	questions []policy.Question
	ends      []int
	allowed   []*Watch // by the PDP, with credentials still to be checked
}

// recheck asks again about each watch whose interval is about to run out. A call
// that is over sooner is never asked about.
func (wd *Reauthorizer) recheck(ctx context.Context) {
	asking, cancel := context.WithTimeout(ctx, wd.Interval)
	defer cancel()
	began := time.Now()

	var calls errgroup.Group
	calls.SetLimit(parallelism)
	var batches []*batch
	next := new(batch)
	send := func() {
		if full := next; len(full.groups) > 0 {
			calls.Go(func() error { wd.settle(asking, full, began); return nil })
			batches, next = append(batches, full), new(batch)
		}
	}
	for _, group := range wd.due(began) {
		questions, err := group[0].asker.questions(asking, group[0].Needs)
		if err != nil {
			for _, w := range group {
				wd.conclude(w, err, began)
			}
			continue
		}
		if len(next.questions)+len(questions) > batchQuestions {
			send()
		}
		next.groups, next.questions = append(next.groups, group), append(next.questions, questions...)
		next.ends = append(next.ends, len(next.questions))
	}
	send()
	_ = calls.Wait()

	byApp := map[string][]*Watch{}
	for _, b := range batches {
		for _, w := range b.allowed {
			w.checking.Store(true)
			byApp[w.Caller.App] = append(byApp[w.Caller.App], w)
		}
	}
	for _, watches := range byApp {
		wd.working.Go(func() { wd.recheckCredentials(ctx, watches, began) })
	}
}

// due groups the watches that ask the same. Those that ask least come first, so
// that if time runs out, it does so for the calls that took it.
func (wd *Reauthorizer) due(now time.Time) [][]*Watch {
	due, review := map[digest][]*Watch{}, wd.reviews.Load()
	for key := range wd.watches.Range {
		w := key.(*Watch)
		if w.checking.Load() || now.Sub(w.confirmed) < wd.Interval*4/5 {
			continue
		}
		if w.asked == (digest{}) || w.Current != nil && w.review != review {
			if w.asker, w.review = w.Asker, review; w.Current != nil {
				w.asker = w.Current()
			}
			w.asked, w.size = w.asker.digest(w.Needs)
		}
		due[w.asked] = append(due[w.asked], w)
	}
	return slices.SortedFunc(maps.Values(due), func(a, b []*Watch) int { return cmp.Compare(a[0].size, b[0].size) })
}

// recheckCredentials takes one app's, so that a silent issuer holds up no other app.
func (wd *Reauthorizer) recheckCredentials(ctx context.Context, watches []*Watch, began time.Time) {
	ctx, cancel := context.WithTimeout(ctx, wd.Interval)
	defer cancel()
	var checks errgroup.Group
	checks.SetLimit(issuerParallelism)
	for _, w := range watches {
		checks.Go(func() error {
			wd.conclude(w, w.Recheck(ctx), began)
			w.checking.Store(false)
			return nil
		})
	}
	_ = checks.Wait()
}

func (wd *Reauthorizer) settle(ctx context.Context, b *batch, began time.Time) {
	denials, policyErr := decide(ctx, wd.Policy, b.questions)
	start := 0
	b.questions = nil // the batch is kept until all are settled
	for i, group := range b.groups {
		var denial *Denial
		if policyErr == nil {
			denial, start = cmp.Or(denials[start:b.ends[i]]...), b.ends[i]
		}
		for _, w := range group {
			switch {
			case policyErr != nil:
				wd.conclude(w, policyErr, began)
			case denial != nil:
				wd.end(w, Withdrawn(denial))
			case w.Recheck == nil:
				wd.conclude(w, nil, began)
			default:
				b.allowed = append(b.allowed, w)
			}
		}
	}
}

// conclude bears with one more interval of silence, in which it asks five times.
func (wd *Reauthorizer) conclude(w *Watch, err error, began time.Time) {
	if end, ended := errors.AsType[*relay.End](err); ended {
		wd.end(w, end)
	} else if err == nil {
		w.confirmed = began
	} else if time.Since(w.confirmed) >= wd.Interval*9/5 {
		wd.end(w, &relay.End{Reason: envelope.ReasonUnavailable, Cause: err})
	}
}
