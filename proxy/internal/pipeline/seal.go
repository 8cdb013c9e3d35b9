package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"syscall"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
)

// seal returns the response for an answer, or else for the fault.
func (s *session) seal(answer *relay.Answer, fault *call.Fault) (response inbound.Response) {
	if fault == nil {
		response, fault = s.sealAnswer(answer)
	}
	if fault != nil {
		return s.sealFault(fault)
	}
	return response
}

// sealAnswer returns a Fault only for an answer that the profile, or the memory, cannot carry.
func (s *session) sealAnswer(answer *relay.Answer) (inbound.Response, *call.Fault) {
	recipient := s.ownRecipient
	if g := s.terms.Load(); g != nil { // metadata has none
		recipient = g.recipient
	}
	head := s.head(answer.Status, answer.Headers)
	if head.ResumeAfter = answer.ResumeAfter; answer.Source != nil {
		return s.sealStream(head, answer.Source, recipient)
	}
	if memory.Of(s.ctx).Cover(2*len(answer.Body)) != nil { // what came from an upstream has been paid for
		return inbound.Response{}, upstream.Fault(memory.ErrFull)
	}
	return s.sealWhole(head, answer.Body, recipient)
}

func (s *session) head(status int, headers map[string]string) envelope.Head {
	return envelope.Head{AppID: s.trail.call.AppID, RequestDigest: s.trail.call.Digest, Status: status, Headers: headers}
}

// sealFault seals an error of the gateway's own, in the route's protocol.
func (s *session) sealFault(fault *call.Fault) inbound.Response {
	c := s.trail.call
	s.trail.failed(fault)
	log := s.logger().With("status", fault.Status, "code", fault.Code, "detail", fault.Message)
	switch {
	case fault.Alert:
		log.Error("answered with an error", "alert", true, "error", fault.Cause)
	case s.ctx.Err() != nil:
		log.Info("the client left before its answer")
	case fault.Code == call.CodeDenied:
		log.Info("answered with an error", "error", fault.Cause)
	case fault.Cause != nil:
		log.Warn("answered with an error", "error", fault.Cause)
	default:
		log.Info("answered with an error")
	}
	var protocol call.Protocol = call.Plain{}
	if c.Route != nil {
		protocol = c.Route.Protocol
	}
	fault = cmp.Or(fault.Disguise, fault)
	named := *fault
	named.RequestID = c.Digest.String()
	body := protocol.ErrorBody(c.Operation, &named)
	if c.Method == http.MethodHead { // the seal covers what travels
		body = nil
	}
	headers := map[string]string{"content-type": "application/json"}
	maps.Copy(headers, fault.Headers)
	var recipient *envelope.PublicKey
	if fault.Status < http.StatusBadRequest { // an adapter that requires encryption takes only errors without
		if g := s.terms.Load(); g != nil {
			recipient = g.recipient
		} else {
			recipient, _ = routeRecipient(c)
		}
	}
	response, tooLarge := s.sealWhole(s.head(fault.Status, headers), body, recipient)
	if tooLarge != nil { // only a vast id makes it so
		return s.refuse(s.client, c.Digest.String(), fmt.Errorf("%w: its refusal is too large to seal", envelope.RequestTooLarge))
	}
	maps.Copy(response.Header, fault.Headers) // for what reads HTTP and no seals, such as a load balancer
	return response
}

func (s *session) sealWhole(head envelope.Head, body []byte, recipient *envelope.PublicKey) (inbound.Response, *call.Fault) {
	sealed, chainHash, err := s.sealer.Whole(s.ctx, head, body, recipient)
	if errors.Is(err, envelope.ErrTooLarge) {
		return inbound.Response{}, upstream.Fault(err)
	} else if err != nil {
		s.trail.unsealed()
		return s.refuse(s.client, head.RequestDigest.String(), fmt.Errorf("%w: sealing: %w", envelope.Unavailable, err)), nil
	}
	s.trail.answered(sealed.Status, chainHash)
	header := transportHeader(head.Headers["content-type"])
	if header[envelope.HeaderHead], header[envelope.HeaderSeal] = sealed.Head, sealed.Seal; recipient != nil && len(body) > 0 {
		header["content-type"] = "application/octet-stream"
	}
	return inbound.Response{Status: sealed.Status, Header: header, Body: sealed.Body}, nil
}

// sealStream has the stream relayed after the handler has returned.
func (s *session) sealStream(head envelope.Head, source relay.Source, recipient *envelope.PublicKey) (inbound.Response, *call.Fault) {
	stream, err := s.sealer.Stream(head, recipient)
	if err != nil {
		source.Close()
		return inbound.Response{}, upstream.Fault(err)
	}
	header := transportHeader(sse.MediaType)
	header["x-accel-buffering"] = "no"
	s.stream.Store(stream)
	return inbound.Response{Status: http.StatusOK, Header: header, Stream: func(client relay.Receiver, done func(error)) { s.relay(source, client, done) }}, nil
}

// transportHeader is outside the seal, and an adapter trusts none of it.
func transportHeader(contentType string) map[string]string {
	return map[string]string{"content-type": contentType, "cache-control": "no-store, no-transform"}
}

func (s *session) relay(source relay.Source, client relay.Receiver, done func(error)) {
	stream := s.stream.Load()
	s.snapshot, s.unsigned = nil, nil
	s.endIfDraining()
	s.monitor.StreamBegan(s.trail.call.AppID)
	ctx := s.ctx
	if d := s.delivery.Load(); d != nil {
		ctx = d.ctx
	}
	stream.Relay(ctx, s.dropClient, client, source, s.limits.KeepAlive.Duration, func(end *relay.End, err error) {
		s.trail.streamed(stream.Sent(), end)
		s.reportEnd(end, err)
		s.logEnd(end, err)
		s.finish()
		done(err)
	})
}

func (s *session) logEnd(end *relay.End, aborted error) {
	switch {
	case clientLeft(aborted): // which is routine
	case aborted != nil:
		s.logger().Warn("stream aborted", "error", aborted)
	case end.Reason != envelope.ReasonComplete:
		s.logger().Warn("stream ended early", "reason", end.Reason, "error", end.Cause)
	}
}

func clientLeft(aborted error) bool {
	return errors.Is(aborted, errClientLeft) || errors.Is(aborted, syscall.EPIPE) || errors.Is(aborted, syscall.ECONNRESET)
}
