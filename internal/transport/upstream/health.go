package upstream

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"syscall"
)

// watchHealth tells OnFailure what a caller's request shows of the server, now and as its body is read.
func (c *Client) watchHealth(ctx context.Context, request *Request, response *Response, err error) {
	switch {
	case c.OnFailure == nil || request.own():
	case err != nil:
		c.noteError(ctx, err)
	case response.Status >= http.StatusInternalServerError:
		c.OnFailure(response.Status == http.StatusBadGateway || response.Status == http.StatusServiceUnavailable)
	default:
		response.Body = &watchedBody{Body: response.Body, ctx: ctx, client: c}
	}
}

func (c *Client) noteError(ctx context.Context, err error) {
	if ctx.Err() == nil && !errors.Is(err, ErrBusy) && !errors.Is(err, context.Canceled) {
		c.OnFailure(!isTimeout(err))
	}
}

func isTimeout(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded)
}

// A watchedBody notices a server that goes away in the middle of an answer.
type watchedBody struct {
	Body
	ctx    context.Context
	client *Client
	cut    atomic.Bool // by the gateway
}

func (b *watchedBody) Cut() {
	b.cut.Store(true)
	b.Body.Cut()
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.Body.Read(p)
	if err != nil && !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, io.EOF) && !b.cut.Load() && !isTimeout(err) { // Drain ends in a timeout
		b.client.noteError(b.ctx, err)
	}
	return n, err
}
