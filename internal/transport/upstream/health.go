package upstream

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

// A health tells its listener what callers' requests show of a server. It is all that an open stream keeps of its Client.
type health struct {
	listener         atomic.Pointer[func(gone bool)]
	answered, failed atomic.Int64 // the latest of each, in Unix nanoseconds
}

// Activity returns the calls under way, and when the server last answered a caller's request and last failed one, if it has.
func (c *Client) Activity() (calls int, answered, failed time.Time) {
	when := func(at *atomic.Int64) (t time.Time) {
		if at.Load() != 0 {
			t = time.Unix(0, at.Load())
		}
		return t
	}
	return int(c.calls.Load()), when(&c.health.answered), when(&c.health.failed)
}

// OnFailure has f hear of each caller's request that the server fails, until the Client
// is closed. gone is false for a timeout or an error that may be the request's own.
func (c *Client) OnFailure(f func(gone bool)) { c.health.listener.Store(&f) }

func (h *health) fail(gone bool) {
	h.failed.Store(time.Now().UnixNano())
	if f := h.listener.Load(); f != nil {
		(*f)(gone)
	}
}

// watch notes what a request shows now, and as its body is read.
func (h *health) watch(ctx context.Context, request *Request, response *Response, err error) {
	switch {
	case request.own():
	case err != nil:
		h.noteError(ctx, err)
	case response.Status >= http.StatusInternalServerError:
		h.fail(response.Status == http.StatusBadGateway || response.Status == http.StatusServiceUnavailable)
	default:
		h.answered.Store(time.Now().UnixNano())
		response.health = h
	}
}

func (h *health) noteError(ctx context.Context, err error) {
	if ctx.Err() == nil && !errors.Is(err, ErrBusy) && !errors.Is(err, context.Canceled) {
		h.fail(!isTimeout(err))
	}
}

// noteRead notices a server that goes away in the middle of an answer.
func (h *health) noteRead(ctx context.Context, err error) {
	if !errors.Is(err, io.EOF) && !isTimeout(err) { // Drain ends in a timeout
		h.noteError(ctx, err)
	}
}

func isTimeout(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
}
