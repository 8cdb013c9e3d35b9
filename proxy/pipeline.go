package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/a2a"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/upstream"
)

// handle is the pipeline: verify → decode → authorise → forward → seal.
func (g *gateway) handle(ctx *fasthttp.RequestCtx) {
	request, err := g.admit(ctx)
	if err != nil {
		g.refuse(ctx, err)
		return
	}
	// An upstream must not act on a request whose answer could not be sealed.
	if err := g.sealer.Batcher.Ready(); errors.Is(err, hsmpool.ErrUnavailable) {
		g.refuse(ctx, fmt.Errorf("%w: %w", envelope.Unavailable, err))
		return
	}

	// From here on every answer is sealed.
	c, fault := call.Decode(request, g.routes)
	x := g.begin(ctx, c)
	if fault == nil {
		fault = x.authorise()
	}
	if fault == nil {
		fault = x.forward()
	}
	if fault != nil {
		x.answerFault(fault)
	}
	if !ctx.Response.IsBodyStream() {
		x.finish()
	}
}

// authorise decides whether the call may go on, and whom to encrypt for.
func (x *exchange) authorise() *call.Fault {
	if x.call.Route.Encrypt {
		if x.recipient = x.call.App.EncryptionKey(time.Now()); x.recipient == nil {
			return call.Faultf(http.StatusForbidden, "no_encryption_key", "this route encrypts, and the app has no valid encryption key")
		}
	}
	if cursor, resumes := x.call.Header["last-event-id"]; resumes && x.call.Operation.Name == a2a.SubscribeToTask {
		if _, err := envelope.ParseCursor(cursor); err != nil {
			return call.Faultf(http.StatusBadRequest, "bad_cursor", "Last-Event-ID is %s", err)
		}
		return call.Faultf(http.StatusGone, "unknown_cursor", "no history is held for this cursor; ask for the task afresh")
	}
	return nil
}

// forward calls the upstream and seals its answer.
func (x *exchange) forward() *call.Fault {
	c := x.call
	request := &upstream.Request{Method: c.Operation.Method, Target: c.UpstreamTarget(), Header: c.UpstreamHeader(), Body: c.Body}
	for _, name := range []string{"traceparent", "tracestate"} { // the profile's only unsigned ones
		if value := x.http.Request.Header.Peek(name); len(value) > 0 && request.Header[name] == "" {
			request.Header[name] = string(value)
		}
	}
	response, err := x.upstreams[c.Route].Do(x.upstreamCtx, request, time.Now().Add(x.limits.UpstreamTimeout.Duration))
	if err != nil {
		return x.upstreamFault(err)
	}

	head := x.head(response.Status, response.Headers(c.Route.ResponseHeaders))
	if response.IsStream() {
		return x.answerStream(head, response)
	}
	body, err := response.ReadAll(int(x.limits.ResponseBody))
	response.Close()
	if err != nil {
		return x.upstreamFault(err)
	}
	return x.answerWhole(head, body, x.recipient)
}

// upstreamFault tells the partner what kind of trouble it was, and only the log where.
func (x *exchange) upstreamFault(err error) *call.Fault {
	if x.ctx.Err() != nil {
		return call.Faultf(http.StatusBadGateway, "cancelled", "the client left, so the call was cancelled")
	}
	x.logger().Warn("the upstream failed", "error", err)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return call.Faultf(http.StatusGatewayTimeout, "upstream_timeout", "the upstream did not answer in time")
	case errors.Is(err, upstream.ErrTooLarge), errors.Is(err, envelope.ErrTooLarge):
		return call.Faultf(http.StatusBadGateway, "upstream_too_large", "the upstream's answer is too large to seal")
	}
	return call.Faultf(http.StatusBadGateway, "upstream_error", "the upstream gave no usable answer")
}
