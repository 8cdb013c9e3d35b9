package relay

import (
	"context"
	"errors"
	"fmt"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// An Answer is what is to be sealed: a stream if it has a Source, or else its Body.
type Answer struct {
	Status  int
	Headers map[string]string
	Body    []byte
	Source  Source
	// ResumeAfter is the task event that the stream continues from, or 0.
	ResumeAfter uint64
}

// Imposed returns how a stream ends whose context was cancelled.
func Imposed(ctx context.Context) *End {
	if end, ok := errors.AsType[*End](context.Cause(ctx)); ok {
		return end
	}
	return &End{envelope.ReasonUnavailable, context.Cause(ctx)}
}

// EndOf returns how a stream ends that met a fault after its head was sent.
func EndOf(fault *call.Fault) *End {
	end := &End{envelope.ReasonUpstreamError, fault}
	if fault.Code == call.CodeUnavailable {
		end.Reason = envelope.ReasonUnavailable
	}
	if fault.Cause != nil {
		end.Cause = fmt.Errorf("%w: %w", fault, fault.Cause)
	}
	return end
}

type fixed struct {
	event *envelope.Event
	end   *End
}

// Lone is a Source of one event.
func Lone(event sse.Event, end *End) Source { return &fixed{&envelope.Event{Event: event}, end} }

// Ended is a Source of none.
func Ended(end *End) Source { return &fixed{end: end} }

func (f *fixed) Next(bool) (event *envelope.Event, end *End) {
	if event, f.event = f.event, nil; event != nil {
		return event, nil
	}
	return nil, f.end
}

func (*fixed) Close() {}

type promised struct {
	ctx     context.Context
	pending chan Source
	source  Source
}

// Promise returns a Source that waits, while ctx lasts, for the one that fulfil
// is given. That one is closed only if it has been read.
func Promise(ctx context.Context) (_ Source, fulfil func(Source)) {
	p := &promised{ctx: ctx, pending: make(chan Source, 1)}
	return p, func(s Source) { p.pending <- s }
}

func (p *promised) Next(wait bool) (*envelope.Event, *End) {
	if p.source == nil && !wait {
		return nil, nil
	} else if p.source == nil {
		select {
		case p.source = <-p.pending:
		case <-p.ctx.Done():
			return nil, Imposed(p.ctx)
		}
	}
	return p.source.Next(wait)
}

func (p *promised) Close() {
	if p.source != nil {
		p.source.Close()
	}
}
