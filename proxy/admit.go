package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/admission"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/front"
)

// admit authenticates a request. No body is read, or invited, without a valid signature.
func (g *gateway) admit(r *front.Request) (*admission.Admitted, error) {
	if r.Err != nil {
		return nil, r.Err
	}
	signed, err := g.checkHeader(&r.Header)
	if err != nil {
		return nil, err
	}
	if err := g.sealer.Batcher.Ready(); err != nil { // shed load before it costs a body and a nonce
		return nil, fmt.Errorf("%w: %w", envelope.Unavailable, err)
	}
	return g.verifier.Body(context.Background(), signed, r)
}

func (g *gateway) checkHeader(h *fasthttp.RequestHeader) (*admission.Signed, error) {
	// fasthttp tolerates these, and its two views of such a header can differ.
	if raw := string(h.RawHeaders()); strings.Count(raw, "\n") != strings.Count(raw, "\r\n") || strings.Contains(raw, "\n ") || strings.Contains(raw, "\n\t") {
		return nil, fmt.Errorf("%w: a header line is folded, or does not end in CRLF", envelope.MalformedRequest)
	}
	header := http.Header{}
	for name, value := range h.AllInOrder() { // as sent, where fasthttp's own view merges repeats
		header[string(name)] = append(header[string(name)], string(value))
	}
	switch {
	case !h.IsHTTP11():
		return nil, fmt.Errorf("%w: only HTTP/1.1 is spoken", envelope.MalformedRequest)
	case header["Transfer-Encoding"] != nil && (header["Content-Length"] != nil || h.ContentLength() != -1):
		return nil, fmt.Errorf("%w: the body's framing is ambiguous", envelope.MalformedRequest)
	}
	return g.verifier.Header(envelope.Request{Method: string(h.Method()), Target: string(h.RequestURI()), Header: header}, h.ContentLength())
}

// refuse answers without a seal, and closes the connection.
func (g *gateway) refuse(r *front.Request, err error) {
	refusal, named := errors.AsType[envelope.Refusal](err)
	status, message := refusal.Status(), err.Error()
	switch {
	case refusal == envelope.Unavailable:
		g.log.Error("cannot serve", "error", err)
		message = "the gateway cannot serve this request now"
	case named:
	case errors.Is(err, front.ErrHeaderTooLarge):
		refusal, status = envelope.RequestTooLarge, http.StatusRequestHeaderFieldsTooLarge
		message = fmt.Sprintf("the request's header is over %d bytes", g.limits.RequestHeaders)
	case errors.Is(err, os.ErrDeadlineExceeded):
		refusal, status = envelope.MalformedRequest, http.StatusRequestTimeout
		message = fmt.Sprintf("the request was not sent within %s", g.limits.RequestTimeout)
	default:
		refusal, status, message = envelope.MalformedRequest, http.StatusBadRequest, "the request is not well-formed HTTP/1.1"
	}
	g.audit.Count(string(refusal))
	g.log.Info("refused", "client", r.Conn.RemoteAddr(), "code", refusal, "detail", message)

	r.Response.SetStatusCode(status)
	r.Response.SetConnectionClose()
	r.Response.Header.SetContentType("application/json")
	r.Response.Header.Set(envelope.HeaderError, string(refusal))
	r.Response.SetBodyRaw(call.Object{"error": refusal, "message": message}.JSON())
}
