package mcpcodec

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// A round gives one request of the caller's what a flight brings, up to the response or a question.
type round struct {
	*flight
	out    mcp.Outbound
	events *feed
	// keep reports whether the round still has the flight, which is cancelled if the caller leaves first.
	keep func() bool
}

func (f *flight) attend(events *feed, out mcp.Outbound) *round {
	r := &round{flight: f, out: out.Sent(), events: events, keep: context.AfterFunc(events.ctx, func() { f.land(false) })}
	events.next, events.ready = r.next, func() bool { return len(r.queue)+len(r.aside)+len(r.arrivals) > 0 }
	f.feed.Store(events)
	return r
}

// first answers as the server did, unless something comes aside before it does.
func (r *round) first() (*upstream.Response, error) {
	got, err := r.await()
	if err == nil && (got.head == nil || got.head.IsStream()) {
		r.queue = got.messages
		return r.head.WithEvents(r.events), nil
	}
	defer r.events.Close()
	if err != nil {
		return nil, err
	}
	r.finish()
	return r.head.WithJSON(r.whole(got.body)), nil
}

// await returns the next arrival, whichever way it comes.
func (r *round) await() (got arrival, _ error) {
	if len(r.aside) > 0 { // progress should not fall behind the response
		return arrival{messages: []mcp.Inbound{<-r.aside}}, nil
	}
	select {
	case m := <-r.aside:
		got.messages = []mcp.Inbound{m}
	case got = <-r.arrivals:
		r.head = cmp.Or(got.head, r.head)
	case <-r.events.ctx.Done():
		got.err = context.Cause(r.events.ctx)
	}
	if errors.Is(got.err, upstream.ErrNotSent) {
		r.finish()
	}
	return got, got.err
}

func (r *round) finish() {
	if r.keep() {
		r.land(true)
	}
}

// whole translates a body, which is the response unless the server's transport refused the request.
func (r *round) whole(body []byte) (status int, response []byte) {
	switch m := mcp.ReadInbound(body); {
	case m.Answers(r.requestID):
		status, response = r.out.Response(m)
		return max(status, r.head.Status), response
	case r.head.Status >= http.StatusBadRequest && m.Answers([]byte("null")) && !mcp.HasResult(body):
		return r.head.Status, mcp.Readdress(body, r.out.ID)
	}
	fault := call.Faultf(http.StatusBadGateway, "upstream_error", "the upstream answered with status %d, and no response to the request", r.head.Status)
	if r.head.Status >= http.StatusBadRequest {
		fault.Status = r.head.Status
	}
	return fault.Status, mcp.Refuse(r.out.ID, fault)
}

// next is the feed's.
func (r *round) next(dst []byte) ([]byte, error) {
	if len(r.queue) == 0 {
		got, err := r.await()
		if err != nil {
			return dst, err
		}
		if r.queue = got.messages; got.head != nil && !got.head.IsStream() {
			r.finish()
			_, response := r.whole(got.body)
			return appendEvent(dst, bytes.ReplaceAll(response, []byte("\r"), nil)), io.EOF // which in JSON is only layout
		}
	}
	for i, m := range r.queue {
		switch {
		case m.Asks():
			if r.queue = r.queue[i+1:]; !r.keep() {
				return dst, context.Cause(r.events.ctx)
			}
			return appendEvent(dst, r.out.AskForInput(m, r.park(m))), io.EOF
		case m.Method == "":
			r.finish()
			_, response := r.out.Response(m)
			return appendEvent(dst, response), io.EOF
		}
		dst = appendEvent(dst, r.out.Notification(m, r.requestID))
	}
	r.queue = nil
	return dst, nil
}
