package relay

import (
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/internal/transport/sock"
)

// A Body is an upstream's response.
type Body interface {
	Events(limit int) *sse.Reader
	SetDeadline(time.Time)
	Poll(sock.Waker) bool
	Drain()
	Cut()
	Close()
}

// A Last reports whether an event is the protocol's own ending. It may also keep
// the event from the caller, by ending the stream. It must not keep data.
type Last func(data []byte, d Driver) (bool, *End)

// Upstream is the Source of a live upstream response.
type Upstream struct {
	ctx      context.Context
	body     Body
	events   *sse.Reader
	last     Last
	begun    bool
	finished bool
	event    envelope.Event

	// A body that cannot be polled takes a goroutine for each wait.
	arrivals chan arrival
	awaited  bool
}

type arrival struct {
	event sse.Event
	err   error
}

// NewUpstream reads events of at most maxEvent bytes from body, whose reads must
// fail once ctx is cancelled. If the cause is an *End, the stream ends with it.
// Without last it is a plain stream, which keeps its ids and is complete when it ends cleanly.
func NewUpstream(ctx context.Context, body Body, maxEvent int, last Last) *Upstream {
	body.SetDeadline(time.Time{})
	return &Upstream{ctx: ctx, body: body, events: body.Events(maxEvent), last: last}
}

// Next implements Source.
func (u *Upstream) Next(d Driver) (*envelope.Event, *End) {
	if u.finished {
		return nil, Complete
	}
	event, err := u.read(d)
	if err != nil {
		u.event = envelope.Event{} // which would keep the buffer
		return nil, u.end(err)
	}
	if u.last != nil {
		var end *End
		if u.finished, end = u.last(event.Data, d); end != nil {
			return nil, end
		}
		event.ID = nil
	}
	u.event = envelope.Event{Event: event}
	return &u.event, nil
}

// read fails with syscall.EAGAIN where it would wait.
func (u *Upstream) read(d Driver) (sse.Event, error) {
	if !u.begun {
		if u.begun = true; !u.body.Poll(d) {
			u.arrivals = make(chan arrival, 1)
		}
	}
	switch {
	case u.arrivals == nil:
		return u.events.Next()
	case !u.awaited:
		if event, ok := u.events.Buffered(); ok {
			return event, nil
		}
		u.awaited = true
		go func() {
			event, err := u.events.Next()
			u.arrivals <- arrival{event, err}
			d.Wake()
		}()
	case len(u.arrivals) > 0:
		got := <-u.arrivals
		u.awaited = false
		return got.event, got.err
	}
	return sse.Event{}, syscall.EAGAIN
}

// end returns nil if the stream goes on.
func (u *Upstream) end(err error) *End {
	if errors.Is(err, syscall.EAGAIN) {
		return nil
	}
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
	} else if u.awaited {
		u.body.Cut()
		<-u.arrivals
	}
	u.body.Close()
}
