package relay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/call"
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

// A Body is an upstream's response.
type Body interface {
	io.Reader
	SetDeadline(time.Time)
	Close()
}

// How long an upstream may take to close a stream that is complete: when a
// closing event may still come, and when only the connection's reuse is at stake.
const (
	finishingGrace = time.Second
	finishedGrace  = 50 * time.Millisecond
)

// Upstream is the Source of a live upstream response.
type Upstream struct {
	ctx      context.Context
	body     Body
	events   *sse.Reader
	follower call.Follower
	keepIDs  bool
	event    envelope.Event
}

// NewUpstream reads events of at most maxEvent bytes from body, whose reads must
// fail once ctx is cancelled. If the cause is an *End, the stream ends with it.
func NewUpstream(ctx context.Context, body Body, follower call.Follower, maxEvent int, keepIDs bool) *Upstream {
	body.SetDeadline(time.Time{})
	return &Upstream{ctx: ctx, body: body, events: sse.NewReader(body, maxEvent), follower: follower, keepIDs: keepIDs}
}

// Next implements Source.
func (u *Upstream) Next(wait bool) (*envelope.Event, *End) {
	if u.follower.Stage() == call.Finished {
		return nil, &End{Reason: envelope.ReasonComplete}
	}
	event, ok := u.events.Buffered()
	if !ok {
		if !wait {
			return nil, nil
		}
		if u.follower.Stage() == call.Finishing { // counted from now, or a slow client would use it up
			u.body.SetDeadline(time.Now().Add(finishingGrace))
			defer u.body.SetDeadline(time.Time{})
		}
		var err error
		if event, err = u.events.Next(); err != nil {
			return nil, u.end(err)
		}
	}
	if !u.keepIDs {
		event.ID = nil
	}
	u.follower.Observe(event.Data)
	u.event = envelope.Event{Event: event}
	return &u.event, nil
}

func (u *Upstream) end(err error) *End {
	imposed, cancelled := errors.AsType[*End](context.Cause(u.ctx))
	switch stage, clean := u.follower.Stage(), errors.Is(err, io.EOF); {
	case errors.Is(err, sse.ErrTooLarge):
		return &End{envelope.ReasonLimit, err}
	case errors.Is(err, sse.ErrInvalidUTF8):
	case stage == call.Finishing && !u.events.InsideEvent(), stage == call.MayEnd && clean:
		return &End{Reason: envelope.ReasonComplete}
	case cancelled:
		return imposed
	case clean:
		err = errors.New("the upstream closed the stream before the protocol's own ending")
	}
	return &End{envelope.ReasonUpstreamError, err}
}

// Close implements Source.
func (u *Upstream) Close() {
	if u.follower.Stage() == call.Finished {
		u.body.SetDeadline(time.Now().Add(finishedGrace))
		_, _ = io.CopyN(io.Discard, u.body, 512)
	}
	u.body.Close()
}
