package relay

import (
	"context"
	"errors"
	"fmt"
	"sync"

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

// EndOf returns how a stream ends that met a fault after its head was sent, or nil for none.
func EndOf(fault *call.Fault) *End {
	if fault == nil {
		return nil
	}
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

func (f *fixed) Next(Driver) (event *envelope.Event, end *End) {
	if event, f.event = f.event, nil; event != nil {
		return event, nil
	}
	return nil, f.end
}

func (*fixed) Close() {}

type promised struct {
	ctx    context.Context
	source Source // once it has been read

	mu      sync.Mutex
	pending Source
	driver  Driver
}

// Promise returns a Source that waits, while ctx lasts, for the one that fulfil
// is given. That one is closed only if it has been read.
func Promise(ctx context.Context) (_ Source, fulfil func(Source)) {
	p := &promised{ctx: ctx}
	return p, func(s Source) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.pending = s; p.driver != nil {
			p.driver.Wake()
		}
	}
}

func (p *promised) Next(d Driver) (*envelope.Event, *End) {
	if p.source == nil {
		p.mu.Lock()
		p.source, p.driver = p.pending, d
		p.mu.Unlock()
	}
	switch {
	case p.source != nil:
		return p.source.Next(d)
	case p.ctx.Err() != nil:
		return nil, Imposed(p.ctx)
	}
	return nil, nil
}

func (p *promised) Close() {
	if p.source != nil {
		p.source.Close()
	}
}
