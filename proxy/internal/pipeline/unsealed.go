package pipeline

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
)

// answerUnverified gives the metadata to an OAuth client, which cannot sign. Nothing else is public.
func (s *snapshot) answerUnverified(r *inbound.Request, asFarAs verified, err error) inbound.Response {
	if asFarAs.Admitted != nil {
		r.Visitor.Brake()
		return s.refuse(r.From, asFarAs.Digest.String(), err)
	}
	if authority := envelope.Authority(r.Header.Get("Host")); r.Header.Get("Bank-Signature") == "" && slices.Contains(s.verifier.Authorities, authority) {
		if answer := s.metadata(r.Method, authority, r.Target); answer != nil {
			return inbound.Response{Status: answer.Status, Header: answer.Headers, Body: answer.Body, Last: true}
		}
	}
	if errors.Is(err, envelope.BadSignature) || errors.Is(err, envelope.Replayed) {
		r.Visitor.Disprove()
	}
	r.Visitor.Brake()
	return s.refuse(r.From, rand.Text(), err)
}

// metadata returns the RFC 9728 document of the gateway or of a route, if that is what is asked for.
func (s *snapshot) metadata(method, authority, target string) *relay.Answer {
	path, asked := strings.CutPrefix(target, access.MetadataPath)
	isRoute := func(r *call.Route) bool { return strings.TrimSuffix(r.Path, "/") == path }
	if !asked || method != http.MethodGet || len(s.issuers) == 0 || path != "" && !slices.ContainsFunc(s.config.Routes, isRoute) {
		return nil
	}
	body := oauth.Metadata(s.identifier.Scheme+"://"+authority+path, s.issuers)
	return &relay.Answer{Status: http.StatusOK, Headers: map[string]string{"content-type": "application/json"}, Body: body}
}

// refuse answers without a seal, and closes an HTTP/1.1 connection. The id finds its log line.
func (s *snapshot) refuse(client net.Addr, id string, err error) inbound.Response {
	refusal, named := errors.AsType[envelope.Refusal](err)
	status, message, header := refusal.Status(), err.Error(), map[string]string{"content-type": "application/json"}
	switch {
	case refusal == envelope.Unavailable:
		s.log.Error("cannot serve", "request", id, "error", err)
		message = "the gateway cannot serve this request now"
		header["retry-after"] = "1"
	case named:
	case errors.Is(err, inbound.ErrHeaderTooLarge):
		refusal, status = envelope.RequestTooLarge, http.StatusRequestHeaderFieldsTooLarge
		message = fmt.Sprintf("the request's header is over %d bytes", s.limits.RequestHeaders)
	case errors.Is(err, os.ErrDeadlineExceeded):
		refusal, status = envelope.MalformedRequest, http.StatusRequestTimeout
		message = fmt.Sprintf("the request was not sent within %s", s.limits.RequestTimeout)
	default:
		refusal, status, message = envelope.MalformedRequest, http.StatusBadRequest, "the request is not well-formed HTTP"
	}
	s.audit.Count(string(refusal))
	s.monitor.Refused(refusal)
	s.log.Info("refused", "request", id, "client", client, "code", refusal, "detail", message)

	header[envelope.HeaderError] = string(refusal)
	return inbound.Response{Status: status, Header: header, Body: call.Object{"error": refusal, "message": message, "request_id": id}.JSON(), Last: true}
}

// sealOnceSpent seals nothing for a nonce that is not durable: after a crash the same
// request could get a second sealed answer, and either could be passed off as the other.
func (s *session) sealOnceSpent(answer *relay.Answer, fault *call.Fault) inbound.Response {
	if err := s.trail.nonce.Await(); err != nil {
		s.trail.unsealed()
		return s.refuse(s.client, s.trail.call.Digest.String(), err)
	}
	return s.seal(answer, fault)
}
