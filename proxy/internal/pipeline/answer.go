package pipeline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"syscall"

	"github.com/valyala/fasthttp"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
	"github.com/qifeng-gateway/qifeng/proxy/internal/http1"
)

// seal returns a Fault only for an answer that the profile cannot carry.
func (x *exchange) seal(answer *relay.Answer) *call.Fault {
	head := x.head(answer.Status, answer.Headers)
	if head.ResumeAfter = answer.ResumeAfter; answer.Source != nil {
		return x.sealStream(head, answer.Source)
	}
	if memory.Of(x.ctx).Cover(2*len(answer.Body)) != nil { // what came from an upstream has been paid for
		return upstream.Fault(memory.ErrFull)
	}
	return x.sealWhole(head, answer.Body, x.recipient)
}

// sealFault seals an error of the gateway's own, in the route's protocol.
func (x *exchange) sealFault(fault *call.Fault) {
	x.trail.failed(fault)
	log := x.logger().With("status", fault.Status, "code", fault.Code, "detail", fault.Message)
	switch {
	case fault.Alert:
		log.Error("answered with an error", "alert", true, "error", fault.Cause)
	case x.ctx.Err() != nil:
		log.Info("the client left before its answer")
	case fault.Code == call.CodeDenied:
		log.Info("answered with an error", "error", fault.Cause)
	case fault.Cause != nil:
		log.Warn("answered with an error", "error", fault.Cause)
	default:
		log.Info("answered with an error")
	}
	var protocol call.Protocol = call.Plain{}
	if x.call.Route != nil {
		protocol = x.call.Route.Protocol
	}
	named := *fault
	named.RequestID = x.call.Digest.String()
	body := protocol.ErrorBody(x.call.Operation, &named)
	if x.call.Method == http.MethodHead { // the seal covers what travels
		body = nil
	}
	headers := map[string]string{"content-type": "application/json"}
	maps.Copy(headers, fault.Headers)
	var recipient *envelope.PublicKey
	if fault.Status < http.StatusBadRequest { // an adapter that requires encryption takes only errors without
		recipient = x.recipient
	}
	_ = x.sealWhole(x.head(fault.Status, headers), body, recipient) // only a vast body makes a fault
	for name, value := range fault.Headers {                        // for what reads HTTP and no seals, such as a load balancer
		x.http.Response.Header.Set(name, value)
	}
}

func (x *exchange) sealWhole(head envelope.Head, body []byte, recipient *envelope.PublicKey) *call.Fault {
	sealed, chainHash, err := x.sealer.Whole(x.ctx, head, body, recipient)
	if errors.Is(err, envelope.ErrTooLarge) {
		return upstream.Fault(err)
	} else if err != nil {
		x.trail.unsealed()
		x.refuse(x.http, x.call.Digest.String(), fmt.Errorf("%w: sealing: %w", envelope.Unavailable, err))
		return nil
	}
	x.trail.answered(sealed.Status, chainHash)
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

// sealStream has the stream relayed after the handler has returned.
func (x *exchange) sealStream(head envelope.Head, source relay.Source) *call.Fault {
	stream, err := x.sealer.Stream(head, x.recipient)
	if err != nil {
		source.Close()
		return upstream.Fault(err)
	}
	out := x.respond(http.StatusOK, sse.MediaType)
	out.Header.Set("X-Accel-Buffering", "no")
	x.http.Stream(func(client *http1.Stream) error { return x.relay(stream, source, client) })
	x.http = nil
	x.streams.Store(true)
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

func (x *exchange) relay(stream *relay.Stream, source relay.Source, client relay.Receiver) error {
	defer x.finish()
	defer context.AfterFunc(x.draining, func() { x.cancelUpstream(endOnShutdown) })()
	x.monitor.StreamBegan(x.call.AppID)
	end, err := stream.Relay(x.ctx, x.cancel, client, source, x.limits.KeepAlive.Duration)
	x.trail.streamed(stream.Sent(), end)
	x.reportEnd(end, err)
	x.logEnd(end, err)
	return err
}

func (x *exchange) logEnd(end *relay.End, aborted error) {
	switch {
	case clientLeft(aborted): // which is routine
	case aborted != nil:
		x.logger().Warn("stream aborted", "error", aborted)
	case end.Reason != envelope.ReasonComplete:
		x.logger().Warn("stream ended early", "reason", end.Reason, "error", end.Cause)
	}
}

func clientLeft(aborted error) bool {
	return errors.Is(aborted, errClientLeft) || errors.Is(aborted, syscall.EPIPE) || errors.Is(aborted, syscall.ECONNRESET)
}
