package guard

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// An event that ends in the middle of what may be a number waits so long, and so much may wait behind it.
const (
	maxWait          = time.Second
	maxWaitingEvents = 256
	maxWaitingBytes  = 1 << 20
)

// maxKeptPayload is the largest whose buffers are kept for the next.
const maxKeptPayload = 16 << 10

// A stream is a guarded relay.Source. It gives one event for each that it is
// given, in order and under the same cursor, so resuming needs no state of its own.
type stream struct {
	*Guard
	source    relay.Source
	alarm     *time.Timer // for the first that waits, or nil
	artifacts artifacts

	latest       inspected    // reused, so that an event which need not wait costs no allocation
	waiting      []*inspected // copies
	waitingBytes int
	room         room       // for those
	end          *relay.End // once nothing waits

	rests    bool    // the receiver has seen its task come to rest
	withheld verdict // on the last event given
}

func newStream(g *Guard, source relay.Source, past Past) *stream {
	if g.dialect.continues != nil && g.inspects() {
		g.members = &members{byKey: map[memberKey]*member{}}
	}
	s := &stream{Guard: g, source: source, artifacts: artifacts{in: &g.inspector, past: past}}
	s.room, s.latest.room = roomOf(g.work.ctx), roomOf(g.work.ctx)
	return s
}

type inspected struct {
	event envelope.Event
	findings
	threads []*thread // of its texts that may go on
	due     time.Time // when it stops waiting
	phase   a2a.Phase
}

func (e *inspected) mustWait() bool {
	return e.action != Block && slices.ContainsFunc(e.threads, func(t *thread) bool { return t.holds(&e.findings) })
}

func (e *inspected) size() int {
	return waitingExtra + len(e.event.Type) + len(e.event.ID) + len(e.event.Data)
}

// Next implements relay.Source.
func (s *stream) Next(d relay.Driver) (*envelope.Event, *relay.End) {
	for {
		if len(s.waiting) > 0 && !s.waiting[0].mustWait() {
			first := s.waiting[0]
			s.waiting[0], s.waiting, s.waitingBytes = nil, s.waiting[1:], s.waitingBytes-first.size()
			s.room.shrink(s.waitingBytes)
			return s.release(first)
		}
		if s.end != nil {
			return nil, s.ending()
		}
		var due time.Time
		if len(s.waiting) > 0 {
			due = s.waiting[0].due
			if len(s.waiting) > maxWaitingEvents || len(s.waiting) > 1 && s.waitingBytes > maxWaitingBytes || !time.Now().Before(due) {
				s.stopWaiting(s.waiting[0])
				continue
			}
		}
		event, end := s.source.Next(d)
		if event != nil {
			end = s.examine(event)
		}
		switch {
		case end != nil:
			s.stop(end)
		case event == nil:
			s.wakeAt(due, d)
			return nil, nil
		case len(s.waiting) == 0 && !s.latest.mustWait():
			return s.release(&s.latest)
		default:
			s.keepLatest()
		}
	}
}

// wakeAt takes the zero time for never.
func (s *stream) wakeAt(due time.Time, d relay.Driver) {
	switch {
	case due.IsZero():
		s.latest.event = envelope.Event{} // which would keep the source's buffer
	case s.alarm == nil:
		s.alarm = time.AfterFunc(time.Until(due), d.Wake)
	default:
		s.alarm.Reset(time.Until(due))
	}
}

// stopWaiting lets an event leave that is still in doubt.
func (s *stream) stopWaiting(e *inspected) {
	for _, t := range e.threads {
		if e.event.Cursor.Seq > 0 {
			t.hurry(&s.detector)
		} else {
			t.stall(&s.detector)
			t.expose(&e.findings)
		}
	}
}

// examine makes an event the latest.
func (s *stream) examine(event *envelope.Event) *relay.End {
	e, recorded := &s.latest, event.Cursor.Seq > 0
	e.reset()
	e.event, e.threads, e.phase = *event, e.threads[:0], a2a.Unstated
	if s.progressOnly && !e.event.Withheld {
		if e.event.Data = s.dialect.progress(event.Data, recorded); e.event.Data == nil {
			e.event.Event, e.event.Withheld = sse.Event{}, true
		}
	}
	if e.event.Withheld || !s.inspects() {
		return nil
	}
	e.event.Type = s.screenField("event", e.event.Type, &e.verdict)
	e.event.ID = s.screenField("id", e.event.ID, &e.verdict)
	s.work.grant(e.event.Data)
	if recorded {
		if end := s.followRecorded(e); end != nil {
			return end
		}
	}
	if s.members != nil {
		e.threads = s.inspectAndFollow(e.threads, e.event.Data, &e.findings)
	} else {
		s.inspect(e.event.Data, &e.findings)
	}
	if e.raise(s.work.refusal); len(e.event.Data) > maxKeptPayload {
		s.shrink()
	}
	return nil
}

func (s *stream) followRecorded(e *inspected) *relay.End {
	read := readRecorded(e.event.Data)
	e.phase = read.Phase
	switch t, err := s.artifacts.follow(&e.event, &read, &e.findings); {
	case errors.Is(err, errTooManyThreads):
		return &relay.End{Reason: envelope.ReasonLimit, Cause: err}
	case err != nil:
		return &relay.End{Reason: envelope.ReasonUnavailable, Cause: err}
	case t != nil:
		e.threads = append(e.threads, t)
	}
	return nil
}

// keepLatest copies it, since the source's bytes hold only until its next event.
func (s *stream) keepLatest() {
	if err := s.room.fit(s.waitingBytes + s.latest.size()); err != nil {
		s.abandon(&relay.End{Reason: envelope.ReasonUnavailable, Cause: err})
		return
	}
	e := new(inspected)
	*e, s.latest.findings, s.latest.threads = s.latest, findings{room: roomOf(s.work.ctx)}, nil
	e.event.Type, e.event.ID, e.event.Data = bytes.Clone(e.event.Type), bytes.Clone(e.event.ID), bytes.Clone(e.event.Data)
	e.due = time.Now().Add(maxWait)
	for _, t := range e.threads {
		t.move(&s.latest.findings, &e.findings)
	}
	s.waiting, s.waitingBytes = append(s.waiting, e), s.waitingBytes+e.size()
}

// stop leaves a task's events in doubt to a receiver that is told to come back. Any other gets them now.
func (s *stream) stop(end *relay.End) {
	if s.end = end; s.members != nil {
		s.members.finish(&s.detector)
	} else if end.Reason != envelope.ReasonUnavailable && end.Reason != envelope.ReasonExpired {
		s.artifacts.endAll((*thread).hurry)
	}
}

// abandon ends the stream at once, without the events that wait.
func (s *stream) abandon(end *relay.End) {
	for _, e := range s.waiting {
		e.free()
	}
	s.latest.free()
	s.room.shrink(0)
	s.waiting, s.waitingBytes, s.end = nil, 0, end
}

// Close implements relay.Source. It gives back its memory, as a task's turn may keep the call's Hold for long.
func (s *stream) Close() {
	if s.alarm != nil {
		s.alarm.Stop()
	}
	s.source.Close()
	s.abandon(s.end)
}

func (s *stream) release(e *inspected) (*envelope.Event, *relay.End) {
	if e != &s.latest || len(e.event.Data) > maxKeptPayload || cap(e.edits)*editBytes > freeBytes {
		defer e.free()
	}
	if e.verdict == noMemory {
		s.abandon(&relay.End{Reason: envelope.ReasonUnavailable, Cause: memory.ErrFull})
		return nil, s.end
	}
	for _, t := range e.threads {
		t.expose(&e.findings)
	}
	if s.withheld = (verdict{}); e.action >= Withhold {
		s.tally.count(e.rule)
	}
	switch e.action {
	case Block:
		s.abandon(&relay.End{Reason: envelope.ReasonDenied, Cause: e.refusal()})
		return nil, s.end
	case Withhold:
		e.event.Event, e.event.Withheld, s.withheld = sse.Event{}, true, e.verdict
	default:
		e.event.Data = s.tally.apply(e.event.Data, e.edits)
		if e.phase != a2a.Unstated {
			s.rests = e.phase != a2a.Active
		}
	}
	return &e.event, nil
}

// ending does not call a stream complete whose own ending was withheld.
func (s *stream) ending() *relay.End {
	if s.end == relay.Complete && s.withheld.action == Withhold && !s.rests && s.dialect != Plain {
		return &relay.End{Reason: envelope.ReasonDenied, Cause: s.withheld.refusal()}
	}
	return s.end
}
