package relay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
)

// A Source yields the events of one stream.
type Source interface {
	// Next returns the next event, which holds until the next call, or else how
	// the stream ended. Unless it may wait, it returns neither when it has
	// nothing at hand.
	Next(wait bool) (*envelope.Event, *End)
	Close()
}

// An End is a stream's reason, and for the log, its cause.
type End struct {
	Reason envelope.Reason
	Cause  error
}

func (e *End) Error() string { return fmt.Sprintf("%s: %v", e.Reason, e.Cause) }

// Complete is the End of a stream that reached the protocol's own ending.
var Complete = &End{Reason: envelope.ReasonComplete}

// A Body is an upstream's response.
type Body interface {
	Events(limit int) *sse.Reader
	SetDeadline(time.Time)
	Drain()
	Close()
}

// A Last reports whether an event is the protocol's own ending. It may also keep
// the event from the caller, by ending the stream. It must not keep data.
type Last func(data []byte) (bool, *End)

// Upstream is the Source of a live upstream response.
type Upstream struct {
	ctx      context.Context
	body     Body
	events   *sse.Reader
	last     Last
	finished bool
	event    envelope.Event
}

// NewUpstream reads events of at most maxEvent bytes from body, whose reads must
// fail once ctx is cancelled. If the cause is an *End, the stream ends with it.
// Without last it is a plain stream, which keeps its ids and is complete when it ends cleanly.
func NewUpstream(ctx context.Context, body Body, maxEvent int, last Last) *Upstream {
	body.SetDeadline(time.Time{})
	return &Upstream{ctx: ctx, body: body, events: body.Events(maxEvent), last: last}
}

// Next implements Source.
func (u *Upstream) Next(wait bool) (*envelope.Event, *End) {
	if u.finished {
		return nil, Complete
	}
	event, ok := u.events.Buffered()
	if !ok {
		if !wait {
			return nil, nil
		}
		var err error
		if event, err = u.events.Next(); err != nil {
			return nil, u.end(err)
		}
	}
	if u.last != nil {
		var end *End
		if u.finished, end = u.last(event.Data); end != nil {
			return nil, end
		}
		event.ID = nil
	}
	u.event = envelope.Event{Event: event}
	return &u.event, nil
}

func (u *Upstream) end(err error) *End {
	imposed, cancelled := errors.AsType[*End](context.Cause(u.ctx))
	switch clean := errors.Is(err, io.EOF); {
	case errors.Is(err, sse.ErrTooLarge):
		return &End{envelope.ReasonLimit, err}
	case errors.Is(err, memory.ErrFull):
		return &End{envelope.ReasonUnavailable, err}
	case errors.Is(err, sse.ErrInvalidUTF8):
	case clean && u.last == nil:
		return Complete
	case cancelled:
		return imposed
	case clean:
		err = errors.New("the upstream closed the stream before the protocol's own ending")
	}
	return &End{envelope.ReasonUpstreamError, err}
}

// Close implements Source.
func (u *Upstream) Close() {
	if u.finished {
		u.body.Drain()
	}
	u.body.Close()
}
