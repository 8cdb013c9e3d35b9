package mcpcodec

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// minRetry is the least pause before a stream is resumed.
const minRetry = 100 * time.Millisecond

// A flight is one request at the server. It outlasts the caller's while that is asked for input.
type flight struct {
	*session
	requestID  []byte
	takesInput bool
	ctx        context.Context
	cancel     context.CancelFunc
	unwatch    func() // leaves the side stream, if it is on it

	arrivals  chan arrival         // from its own response
	aside     chan mcp.Inbound     // from the side stream, or nil
	feed      atomic.Pointer[feed] // of the latest round
	lastEvent []byte               // belongs to run

	// These belong to the current round.
	head  *upstream.Response // empty until it has come
	queue []mcp.Inbound

	// These are guarded by mu.
	state    string // set while it is parked
	question mcp.Inbound
	expiry   *time.Timer
	landed   bool
}

// An arrival is a response's head, with its body if that is whole; or some of its messages; or its failure.
type arrival struct {
	head     *upstream.Response
	body     []byte
	messages []mcp.Inbound
	err      error
}

// call sends a request once, and returns its first round.
func (s *session) call(ctx context.Context, request *upstream.Request, out mcp.Outbound, deadline time.Time) (*upstream.Response, error) {
	events := newFeed(ctx, deadline)
	if out.WantsLogs() {
		if err := s.turnLogsOn(events.ctx); err != nil {
			events.Close()
			return nil, err
		}
	}
	f := &flight{session: s, requestID: s.nextID(), takesInput: out.TakesInput(), arrivals: make(chan arrival, 2), head: new(upstream.Response)}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	if s.id != "" && (f.takesInput || out.WantsProgress()) {
		f.aside, f.unwatch = make(chan mcp.Inbound, maxAside), s.watch(events.ctx)
	}
	s.mu.Lock()
	s.useLocked()
	s.flights = append(s.flights, f)
	s.mu.Unlock()

	go f.run(s.inPlaceOf(request, out.Request(f.requestID)))
	return f.attend(events, out).first()
}

// run reads the response. It has a goroutine, because a question may come on the side stream before even the head.
func (f *flight) run(request *upstream.Request) {
	defer f.cancel()
	response, err := f.sendWithin(f.ctx, request)
	switch {
	case err != nil:
		f.deliver(arrival{err: err})
	case response.IsStream():
		f.deliver(arrival{head: response})
		if err := f.follow(response); err != nil {
			f.deliver(arrival{err: err})
		}
	default:
		body, err := response.ReadAll(f.client().MaxBody)
		if response.Close(); err == nil && f.wasTurnedAway(f.ctx, response.Status, body) {
			err = errTurnedAway
		}
		f.deliver(arrival{head: response, body: body, err: err})
	}
}

func (f *flight) deliver(a arrival) {
	if retry.Send(f.ctx, f.arrivals, a) == nil {
		f.feed.Load().wake()
	}
}

// follow reads a stream as far as the response. A server that numbers its events may close
// the stream before that, and is then asked for the rest, which runs nothing again.
func (f *flight) follow(response *upstream.Response) error {
	for {
		response.Gather()
		events := response.Events(f.client().MaxEvent)
		err := f.read(events)
		if err == nil {
			discard(response)
			return nil
		}
		if response.Close(); f.lastEvent == nil || f.id == "" || errors.Is(err, sse.ErrTooLarge) || errors.Is(err, sse.ErrInvalidUTF8) {
			return err
		}
		if !retry.Await(f.ctx, time.After(max(events.Retry(), minRetry))) {
			return err
		}
		again := f.request(http.MethodGet, nil)
		again.Header["last-event-id"] = string(f.lastEvent)
		if response, _ = f.sendWithin(f.ctx, again); response == nil { // that error might say "not sent" of a call that was
			return err
		} else if !response.IsStream() {
			response.Close()
			return err
		}
	}
}

// read delivers together what comes in together. It returns nil once that has included the response.
func (f *flight) read(events *sse.Reader) error {
	for answered, usual := false, 1; !answered; {
		event, err := events.Next()
		if errors.Is(err, io.EOF) {
			return errors.New("the upstream closed the stream before its response")
		} else if err != nil {
			return err
		}
		batch := make([]mcp.Inbound, 0, usual)
		for more := true; more && !answered; {
			if len(event.ID) > 0 && call.Printable(event.ID) {
				f.lastEvent = append(f.lastEvent[:0], event.ID...)
			}
			m := mcp.ReadInbound(bytes.Clone(event.Data))
			if answered = m.Answers(f.requestID); answered || m.Method != "" && !f.takeOwn(f.ctx, m, f.takesInput) {
				batch = append(batch, m)
			}
			event, more = events.Buffered()
		}
		if usual = max(len(batch), 1); len(batch) > 0 {
			f.deliver(arrival{messages: batch})
		}
	}
	return nil
}

// takeOwn deals with a message that is the session's business, and no call's.
func (s *session) takeOwn(ctx context.Context, m mcp.Inbound, takesInput bool) (taken bool) {
	switch {
	case m.Asks() && (!takesInput || !s.owner.abilities.Answer(m.Method)):
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		_ = s.tell(ctx, m.Decline()) // or the server waits for its own timeout
	case m.IsNews():
		s.publish(m)
	default:
		return false
	}
	return true
}

// land ends a flight that a round attends. A call that may still be running is cancelled.
func (f *flight) land(over bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !over && f.takesInput {
		f.abandoned = time.Now()
	}
	f.landLocked(over)
	f.releaseLocked()
}

// landLocked leaves a flight that is over to finish reading, so that its connection can be reused.
func (f *flight) landLocked(over bool) {
	f.landed, f.flights = true, slices.DeleteFunc(f.flights, func(other *flight) bool { return other == f })
	if f.unwatch != nil {
		f.unwatch()
	}
	if f.placeStraysLocked(); !over {
		f.cancel()
		f.tellLater(mcp.OlderRequest(nil, mcp.Cancelled, call.Object{"requestId": json.RawMessage(f.requestID)}))
	}
}
