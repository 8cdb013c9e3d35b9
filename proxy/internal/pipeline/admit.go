package pipeline

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/proxy/internal/http1"
)

// admit authenticates a request. No body is read, or invited, without a valid signature.
func (e *snapshot) admit(r *http1.Request) (intake, error) {
	if r.Err != nil {
		return intake{}, r.Err
	}
	claim, err := e.checkHeader(&r.Header)
	if err != nil {
		return intake{}, err
	}
	signed, err := e.checkSignature(r, claim)
	if err != nil {
		return intake{}, err
	}
	if err := e.sealer.Batcher.Ready(); err != nil { // shed load before it costs a body and a nonce
		return intake{}, fmt.Errorf("%w: %w", envelope.Unavailable, err)
	}
	return e.takeIn(r, claim.AppID(), signed)
}

// A sender has a line of its own at the turnstile. Its address keeps a forger out of the line of the app it names.
type sender struct {
	app     string
	address netip.Addr
}

func (e *snapshot) checkSignature(r *http1.Request, claim *admission.Claim) (*admission.Signed, error) {
	if err := e.turnstile.Enter(sender{claim.AppID(), e.channel.Address(arrival(r))}); err != nil {
		return nil, fmt.Errorf("%w: app %s: %w", envelope.Unavailable, claim.AppID(), err)
	}
	defer e.turnstile.Leave()
	return e.verifier.Signature(claim, r.Header.ContentLength())
}

func (e *snapshot) checkHeader(h *fasthttp.RequestHeader) (*admission.Claim, error) {
	// fasthttp tolerates these, and its two views of such a header can differ.
	if raw := string(h.RawHeaders()); strings.Count(raw, "\n") != strings.Count(raw, "\r\n") || strings.Contains(raw, "\n ") || strings.Contains(raw, "\n\t") {
		return nil, fmt.Errorf("%w: a header line is folded, or does not end in CRLF", envelope.MalformedRequest)
	}
	header := http.Header{}
	for name, value := range h.AllInOrder() { // as sent, where fasthttp's own view merges repeats
		if bytes.IndexByte(name, ' ') >= 0 { // which fasthttp lets pass
			return nil, fmt.Errorf("%w: a header's name has a space in it", envelope.MalformedRequest)
		}
		header[string(name)] = append(header[string(name)], string(value))
	}
	switch {
	case !h.IsHTTP11():
		return nil, fmt.Errorf("%w: only HTTP/1.1 is spoken", envelope.MalformedRequest)
	case header["Transfer-Encoding"] != nil && (header["Content-Length"] != nil || h.ContentLength() != -1):
		return nil, fmt.Errorf("%w: the body's framing is ambiguous", envelope.MalformedRequest)
	}
	return e.verifier.Header(envelope.Request{Method: string(h.Method()), Target: string(h.RequestURI()), Header: header})
}

// refuse answers without a seal, and closes the connection. The id finds its log line.
func (e *snapshot) refuse(r *http1.Request, id string, err error) {
	refusal, named := errors.AsType[envelope.Refusal](err)
	status, message := refusal.Status(), err.Error()
	switch {
	case refusal == envelope.Unavailable:
		e.log.Error("cannot serve", "request", id, "error", err)
		message = "the gateway cannot serve this request now"
		r.Response.Header.Set("Retry-After", "1")
	case named:
	case errors.Is(err, http1.ErrHeaderTooLarge):
		refusal, status = envelope.RequestTooLarge, http.StatusRequestHeaderFieldsTooLarge
		message = fmt.Sprintf("the request's header is over %d bytes", e.limits.RequestHeaders)
	case errors.Is(err, os.ErrDeadlineExceeded):
		refusal, status = envelope.MalformedRequest, http.StatusRequestTimeout
		message = fmt.Sprintf("the request was not sent within %s", e.limits.RequestTimeout)
	default:
		refusal, status, message = envelope.MalformedRequest, http.StatusBadRequest, "the request is not well-formed HTTP/1.1"
	}
	e.audit.Count(string(refusal))
	e.monitor.Refused(refusal)
	e.log.Info("refused", "request", id, "client", r.Conn.RemoteAddr(), "code", refusal, "detail", message)

	r.Response.SetStatusCode(status)
	r.Response.SetConnectionClose()
	r.Response.Header.SetContentType("application/json")
	r.Response.Header.Set(envelope.HeaderError, string(refusal))
	r.Response.SetBodyRaw(call.Object{"error": refusal, "message": message, "request_id": id}.JSON())
}
