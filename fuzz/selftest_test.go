package fuzz

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// The scenario's first task has these events, and the views come in its order.
//
//	1 task   2 working   3 chunk   4 input required   5 working   6 chunk   7 completed
const (
	firstTask                        = "task-m.1"
	firstTurn, secondTurn, resumed   = 0, 1, 2
	wholeAnswer, streamRetry, folded = 3, 4, 5
)

// soundEvidence is what the scenario leaves when nothing goes wrong.
func soundEvidence() evidence {
	a, b := newScript(firstTask), newScript("task-m.3")
	a.emitSnapshot()
	for _, ending := range []string{inputRequired, completed} {
		a.emitStatus(working)
		a.emitChunk()
		a.emitStatus(ending)
	}
	b.emitSnapshot()
	b.emitStatus(completed)

	var kept []event
	for i, s := range a.steps {
		kept = append(kept, event{cursor: at(i + 1), data: s.event})
	}
	send := func(id string) request { return request{message: message{ID: id}} }
	first := view{request: send("m.1"), events: slices.Clone(kept[:4]), ending: complete}
	whole := view{request: request{message: message{ID: "m.3"}, whole: true}, body: b.latest().whole, ending: complete}
	return evidence{
		steps:      map[string][]step{a.id: a.steps, b.id: b.steps},
		deliveries: map[string][]delivery{"m.1": {{a.id, 1, 4}}, "m.2": {{a.id, 5, 7}}, "m.3": {{b.id, 1, 2}}},
		histories:  map[string][]event{a.id: kept, b.id: {{at(1), b.latest().whole, true}}},
		views: []view{
			first,
			{request: send("m.2"), events: slices.Clone(kept[4:]), ending: complete},
			{request: request{task: a.id, after: at(1)}, events: slices.Clone(kept[1:]), ending: complete},
			whole,
			{request: send("m.1"), events: slices.Clone(kept), ending: complete},
			{request: request{task: a.id}, events: append([]event{{cursor: at(5), data: a.steps[4].whole}}, kept[5:]...), ending: complete},
		},
	}
}

func at(seq int) envelope.Cursor { return envelope.Cursor{Epoch: [8]byte{1}, Seq: uint64(seq)} }

func TestCheckerFindsEachBrokenPromise(t *testing.T) {
	if violations := check(soundEvidence()); violations != nil {
		t.Fatal(violations)
	}
	for want, spoil := range map[string]func(e *evidence, history []event){
		"reached the upstream 2 times": func(e *evidence, _ []event) { e.deliveries["m.2"] = slices.Repeat(e.deliveries["m.2"], 2) },
		"never reached the upstream":   func(e *evidence, _ []event) { delete(e.deliveries, "m.3") },
		"has no owner":                 func(e *evidence, _ []event) { delete(e.histories, firstTask) },

		"has the sequence number 9":   func(_ *evidence, h []event) { h[2].cursor = at(9) },
		"is not the upstream's: {}":   func(_ *evidence, h []event) { h[2].data = "{}" },
		"records step 2 twice":        func(_ *evidence, h []event) { h[2].data = h[1].data },
		"2 to 4 without a resync":     func(_ *evidence, h []event) { h[2].data = h[3].data },
		"goes back from step 2 to 1":  func(e *evidence, h []event) { h[2] = event{at(3), e.steps[firstTask][0].whole, true} },
		"ends at step 6":              func(e *evidence, h []event) { e.histories[firstTask] = h[:6] },
		"7, which is now missing":     func(e *evidence, h []event) { e.histories[firstTask] = h[:6] },
		"which has a second epoch in": func(_ *evidence, h []event) { h[2].cursor.Epoch[0]++ },

		"which is now different": func(e *evidence, _ []event) { e.views[firstTurn].events[2].data = "{}" },
		"another resync mark":    func(e *evidence, _ []event) { e.views[firstTurn].events[2].resync = true },
		"saw event 2 after 2":    func(e *evidence, h []event) { e.views[firstTurn].events = slices.Concat(h[:2], h[1:4]) },
		"saw event 4 after 2":    func(e *evidence, h []event) { e.views[firstTurn].events = slices.Concat(h[:2], h[3:4]) },
		"saw event 3 after 1":    func(e *evidence, h []event) { e.views[resumed].events = h[2:] },
		"where the task goes on": func(e *evidence, h []event) { e.views[resumed].events = h[1:6] },
		"after its turn did":     func(e *evidence, h []event) { e.views[secondTurn].events = h[5:] },
		"before its turn's end":  func(e *evidence, h []event) { e.views[secondTurn].events = h[3:4] },
		"another try got":        func(e *evidence, h []event) { e.views[streamRetry].events = h[4:] },
		"complete with nothing":  func(e *evidence, _ []event) { e.views[secondTurn].events = nil },
		"wrong fold at event 5":  func(e *evidence, _ []event) { e.views[folded].events[0].data = e.steps[firstTask][3].whole },
		"the upstream's answer":  func(e *evidence, _ []event) { e.views[wholeAnswer].body = "{}" },
		`"truncated" after 3`:    func(e *evidence, _ []event) { e.views[secondTurn].ending = cut },
		`"task_not_found"`:       func(e *evidence, _ []event) { e.views[resumed].events, e.views[resumed].ending = nil, notFound },
	} {
		e := soundEvidence()
		spoil(&e, e.histories[firstTask])
		expectViolation(t, e, want)
	}
}

func expectViolation(t *testing.T, e evidence, want string) {
	t.Helper()
	if found := check(e); !slices.ContainsFunc(found, func(violation string) bool { return strings.Contains(violation, want) }) {
		t.Errorf("no violation says %q: %q", want, found)
	}
}

// A forgetfulStore says that it has kept each idempotency key.
type forgetfulStore struct{ ledger.Store }

func (s forgetfulStore) Swap(ctx context.Context, name string, old []byte, next ledger.Record) ([]byte, error) {
	if strings.HasPrefix(name, idempotency.Prefix) {
		return next.Value, nil
	}
	return s.Store.Swap(ctx, name, old, next)
}

func TestCheckerCatchesAStoreThatForgetsKeys(t *testing.T) {
	s := newStage(t, patience, func(store ledger.Store) ledger.Store { return forgetfulStore{store} })
	play(s.partner, "m")
	expectViolation(t, s.gather(t), "message m.3 reached the upstream 2 times")
}

func TestCheckerCatchesAStoreThatLosesAHistory(t *testing.T) {
	s := newStage(t, patience, func(store ledger.Store) ledger.Store { return store })
	play(s.partner, "m")
	if err := s.Store.DeleteLog(t.Context(), tasklog.Task{Route: "/a2a/", ID: firstTask}.Name()); err != nil {
		t.Fatal(err)
	}
	expectViolation(t, s.gather(t), "the send of m.2 saw event 5, which is now missing")
}
