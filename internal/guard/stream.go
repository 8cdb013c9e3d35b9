package guard

import (
	"bytes"
	"errors"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/a2a"
	"github.com/qifeng-gateway/qifeng/internal/relay"
)

// This much may wait behind a chunk that ends in the middle of what may be a number.
const (
	maxWaitingEvents = 256
	maxWaitingBytes  = 1 << 20
)

// A stream is a guarded relay.Source. It gives one event for each that it is
// given, in order and under the same cursor, so resuming needs no state of its own.
type stream struct {
	*Guard
	relay.Source
	artifacts artifacts

	latest       inspected    // reused, so that an event which need not wait costs no allocation
	waiting      []*inspected // copies
	waitingBytes int
	end          *relay.End // once nothing waits

	rests    bool    // the receiver has seen its task come to rest
	withheld verdict // on the last event given
}

type inspected struct {
	event envelope.Event
	findings
	thread *thread // of a chunk whose text may go on
	phase  a2a.Phase
}

func (e *inspected) mustWait() bool {
	return e.thread != nil && e.action != Block && e.thread.holds(&e.findings)
}

// Next implements relay.Source.
func (s *stream) Next(wait bool) (*envelope.Event, *relay.End) {
	for {
		if len(s.waiting) > 0 && !s.waiting[0].mustWait() {
			first := s.waiting[0]
			s.waiting[0], s.waiting, s.waitingBytes = nil, s.waiting[1:], s.waitingBytes-len(first.event.Data)
			return s.release(first)
		}
		if s.end != nil {
			return nil, s.ending()
		}
		if len(s.waiting) > maxWaitingEvents || len(s.waiting) > 1 && s.waitingBytes > maxWaitingBytes {
			s.waiting[0].thread.hurry(&s.detector)
			continue
		}
		event, end := s.Source.Next(wait)
		if event == nil && end == nil {
			return nil, nil
		} else if event == nil {
			s.stop(end)
			continue
		}
		if end := s.examine(event); end != nil {
			s.stop(end)
		} else if len(s.waiting) == 0 && !s.latest.mustWait() {
			return s.release(&s.latest)
		} else {
			s.keepLatest()
		}
	}
}

// examine makes an event the latest.
func (s *stream) examine(event *envelope.Event) *relay.End {
	e, recorded := &s.latest, event.Cursor.Seq > 0
	e.reset()
	e.event, e.thread, e.phase = *event, nil, a2a.Unstated
	if s.progressOnly && !e.event.Withheld {
		if e.event.Data = s.dialect.progress(event.Data, recorded); e.event.Data == nil {
			e.event.Event, e.event.Withheld = sse.Event{}, true
		}
	}
	if e.event.Withheld || !s.inspects() {
		return nil
	}
	if s.inspect(e.event.Data, &e.findings); !recorded {
		return nil
	}
	if s.artifacts.idle() && !s.openEnd && !bytes.Contains(e.event.Data, []byte("TASK_STATE_")) { // most chunks
		return nil
	}
	read := readRecorded(e.event.Data)
	if e.phase = read.Phase; !s.detector.active() {
		return nil
	}
	var err error
	if e.thread, err = s.artifacts.follow(&e.event, &read, &e.findings); errors.Is(err, errTooManyThreads) {
		return &relay.End{Reason: envelope.ReasonLimit, Cause: err}
	} else if err != nil {
		return &relay.End{Reason: envelope.ReasonUnavailable, Cause: err}
	}
	return nil
}

// keepLatest copies it, since the source's bytes hold only until its next event.
func (s *stream) keepLatest() {
	e := new(inspected)
	*e, s.latest.edits = s.latest, nil
	e.event.Type, e.event.Data = bytes.Clone(e.event.Type), bytes.Clone(e.event.Data)
	if e.thread != nil {
		e.thread.move(&s.latest.findings, &e.findings)
	}
	s.waiting, s.waitingBytes = append(s.waiting, e), s.waitingBytes+len(e.event.Data)
}

// stop leaves the events in doubt to a receiver that is told to come back. Any other gets them now.
func (s *stream) stop(end *relay.End) {
	if s.end = end; end.Reason != envelope.ReasonUnavailable && end.Reason != envelope.ReasonExpired {
		s.artifacts.endAll((*thread).hurry)
	}
}

func (s *stream) release(e *inspected) (*envelope.Event, *relay.End) {
	if e.thread != nil {
		e.thread.forget(&e.findings)
	}
	if s.withheld = (verdict{}); e.action >= Withhold {
		s.tally.count(e.rule)
	}
	switch e.action {
	case Block:
		s.waiting, s.end = nil, &relay.End{Reason: envelope.ReasonDenied, Cause: e.refusal()}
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
