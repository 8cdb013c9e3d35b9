package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"syscall"

	"github.com/valyala/fasthttp"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/plain"
	"github.com/qifeng-gateway/qifeng/internal/relay"
	"github.com/qifeng-gateway/qifeng/internal/upstream"
)

// answerFault seals an error of the gateway's own, in the route's protocol.
func (x *exchange) answerFault(fault *call.Fault) {
	x.logger().Info("answered with an error", "status", fault.Status, "code", fault.Code, "detail", fault.Message)
	var protocol call.Protocol = plain.Protocol{}
	if x.call.Route != nil {
		protocol = x.call.Route.Protocol
	}
	body := protocol.ErrorBody(x.call.Operation, fault)
	if x.call.Method == http.MethodHead { // the seal covers what travels
		body = nil
	}
	x.answerWhole(x.head(fault.Status, map[string]string{"content-type": "application/json"}), body, nil)
}

// answerWhole returns a Fault only for an answer that the profile cannot carry.
func (x *exchange) answerWhole(head envelope.Head, body []byte, recipient *envelope.PublicKey) *call.Fault {
	sealed, err := x.sealer.Whole(x.ctx, head, body, recipient)
	if errors.Is(err, envelope.ErrTooLarge) {
		return x.upstreamFault(err)
	} else if err != nil {
		x.refuse(x.http, fmt.Errorf("%w: sealing: %w", envelope.Unavailable, err))
		return nil
	}
	contentType := head.Headers["content-type"]
	if recipient != nil && len(body) > 0 {
		contentType = "application/octet-stream"
	}
	out := x.respond(sealed.Status, contentType)
	out.Header.Set(envelope.HeaderHead, sealed.Head)
	out.Header.Set(envelope.HeaderSeal, sealed.Seal)
	out.SetBodyRaw(sealed.Body)
	return nil
}

// answerStream hands the response over to fasthttp, which relays it after the
// handler has returned.
func (x *exchange) answerStream(head envelope.Head, response *upstream.Response) *call.Fault {
	stream, err := x.sealer.Stream(head, x.recipient)
	if err != nil {
		response.Close()
		return x.upstreamFault(err)
	}
	out := x.respond(http.StatusOK, sse.MediaType)
	out.Header.Set("X-Accel-Buffering", "no")
	out.ImmediateHeaderFlush = true
	out.SetBodyStream(&streamBody{exchange: x, stream: stream, response: response}, -1)
	return nil
}

// respond sets the transport's headers. An adapter trusts none of them.
func (x *exchange) respond(status int, contentType string) *fasthttp.Response {
	out := &x.http.Response
	out.SetStatusCode(status)
	out.Header.SetContentType(contentType)
	out.Header.Set("Cache-Control", "no-store, no-transform")
	return out
}

var endOnShutdown = &relay.End{Reason: envelope.ReasonUnavailable, Cause: errors.New("the gateway is stopping")}

// A streamBody is a fasthttp.BodyWriterTo, which spares a pipe, a goroutine and a copy.
type streamBody struct {
	*exchange
	stream   *relay.Stream
	response *upstream.Response
}

func (*streamBody) SupportsBodyWriteTo() bool { return true }
func (*streamBody) Read([]byte) (int, error)  { return 0, errors.ErrUnsupported }

// WriteTo's error makes fasthttp abort the connection.
func (b *streamBody) WriteTo(w io.Writer) (int64, error) {
	defer context.AfterFunc(b.draining, func() { b.cancelUpstream(endOnShutdown) })()
	protocol := b.call.Route.Protocol
	_, keepIDs := protocol.(plain.Protocol)
	source := relay.NewUpstream(b.upstreamCtx, b.response, protocol.Follow(b.call.Operation), int(b.limits.Event), keepIDs)

	end, err := b.stream.Relay(b.ctx, w, source, b.limits.KeepAlive.Duration)
	switch {
	case b.ctx.Err() != nil, errors.Is(err, syscall.EPIPE), errors.Is(err, syscall.ECONNRESET): // leaving is routine
	case err != nil:
		b.logger().Warn("stream aborted", "error", err)
	case end.Reason != envelope.ReasonComplete:
		b.logger().Warn("stream ended early", "reason", end.Reason, "error", end.Cause)
	}
	return 0, err
}

// Close is called whether or not WriteTo was. Cancelling cuts the upstream.
func (b *streamBody) Close() error {
	b.finish()
	return nil
}
