package fuzz

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// gather follows the faults. It waits for each task to rest, and replays its
// history from the store and through a gateway.
func gather(t *testing.T, a *agent, p *partner, book *tasklog.Book) evidence {
	t.Helper()
	e := evidence{histories: map[string][]event{}}
	testkit.Eventually(t, "the agent rests", func() (rests bool) {
		var busy bool
		e.steps, e.deliveries, busy = a.truth()
		return !busy
	})
	for task := range e.steps {
		if p.pursue(request{task: task, probe: true}, false).ending == notFound {
			continue
		}
		kept := readHistory(t, book, task)
		if e.histories[task] = kept; len(kept) > 0 { // no cursor names the start
			if replay := p.pursue(request{task: task, after: kept[0].cursor}, false); len(replay.events) < len(kept)-1 {
				t.Errorf("%s gave %d events of %d", replay, len(replay.events), len(kept)-1)
			}
		}
	}
	e.views = p.views
	return e
}

func (e evidence) report(t *testing.T) {
	t.Helper()
	violations := check(e)
	for _, violation := range violations[:min(len(violations), 20)] {
		t.Error(violation)
	}
}

func readHistory(t *testing.T, book *tasklog.Book, task string) (events []event) {
	_, err := book.Walk(t.Context(), tasklog.Task{Route: "/a2a/", ID: task}, func(e *tasklog.Event) error {
		events = append(events, event{e.Cursor, string(e.Data), e.Resync})
		return nil
	})
	if err != nil {
		t.Errorf("reading %s: %v", task, err)
	}
	return events
}

// A tally says how much a run put to the test.
type tally struct {
	tasks, unowned, recorded, verified, resyncs, gaps, unknown int
	slowest                                                    time.Duration
}

func (e evidence) tally() tally {
	n := tally{tasks: len(e.steps), unowned: len(e.steps) - len(e.histories)}
	for task, events := range e.histories {
		n.recorded += len(events)
		for i, kept := range events {
			if !kept.resync {
				continue
			}
			// A gap in a stream, unlike the one that a whole answer sums up.
			if n.resyncs++; i > 0 && !events[i-1].resync && !slices.ContainsFunc(e.steps[task], func(s step) bool { return s.event == events[i-1].data && (s.whole == kept.data || s.rests()) }) {
				n.gaps++
			}
		}
	}
	unsure := map[string]bool{}
	for _, v := range e.views {
		n.slowest = max(n.slowest, v.took)
		if n.verified += len(v.events); v.ending == unknown {
			unsure[v.message.ID] = true
		}
	}
	n.unknown = len(unsure)
	return n
}

func (n *tally) add(m tally) {
	n.tasks, n.unowned, n.recorded, n.verified = n.tasks+m.tasks, n.unowned+m.unowned, n.recorded+m.recorded, n.verified+m.verified
	n.resyncs, n.gaps, n.unknown, n.slowest = n.resyncs+m.resyncs, n.gaps+m.gaps, n.unknown+m.unknown, max(n.slowest, m.slowest)
}

func (n tally) String() string {
	return fmt.Sprintf("%d tasks (%d without an owner), %d events recorded, %d verified, %d resyncs (%d after a gap in a stream), %d unknown outcomes, at most %s for a request",
		n.tasks, n.unowned, n.recorded, n.verified, n.resyncs, n.gaps, n.unknown, n.slowest.Round(time.Second))
}
