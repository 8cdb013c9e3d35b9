package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/admission"
	"github.com/qifeng-gateway/qifeng/internal/call"
)

// A verdict is the outcome of the checks on a request's header.
type verdict struct {
	signed *admission.Signed
	err    error
}

// onHeader checks the signature. That cannot wait for the handler, because
// fasthttp first reads the start of the body, even a streamed one.
func (g *gateway) onHeader(h *fasthttp.RequestHeader) fasthttp.RequestConfig {
	signed, err := g.checkHeader(h)
	if err != nil { // read nothing more, and invite nothing
		h.SetContentLength(0)
		h.Del("Expect")
	}
	g.verdicts.Store(h, verdict{signed, err})
	return fasthttp.RequestConfig{}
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

// verdict collects what onHeader left. Each callback that fasthttp may make
// next calls it, so none is left behind.
func (g *gateway) verdict(ctx *fasthttp.RequestCtx) (verdict, bool) {
	if left, ok := g.verdicts.LoadAndDelete(&ctx.Request.Header); ok {
		ctx.SetUserValue(g, left)
	}
	v, ok := ctx.UserValue(g).(verdict)
	return v, ok
}

func (g *gateway) onExpect(ctx *fasthttp.RequestCtx) int {
	g.verdict(ctx)
	return http.StatusContinue
}

// onUnreadable answers what fasthttp could not parse.
func (g *gateway) onUnreadable(ctx *fasthttp.RequestCtx, err error) {
	if v, _ := g.verdict(ctx); v.err != nil {
		err = v.err
	}
	g.refuse(ctx, err)
}

// admit finishes the checks that onHeader began.
func (g *gateway) admit(ctx *fasthttp.RequestCtx) (*admission.Admitted, error) {
	v, ok := g.verdict(ctx)
	if !ok {
		return nil, envelope.Unavailable
	}
	if v.err != nil {
		return nil, v.err
	}
	if err := g.sealer.Batcher.Ready(); err != nil { // shed load before it costs a body and a nonce
		return nil, fmt.Errorf("%w: %w", envelope.Unavailable, err)
	}
	var body io.Reader = http.NoBody
	if stream := ctx.RequestBodyStream(); stream != nil {
		body = stream
	}
	// Not ctx: fasthttp reuses it while a context derived from it may still read it.
	return g.verifier.Body(context.Background(), v.signed, body)
}

// refuse answers without a seal, and closes the connection, so that what is
// left of the body cannot pass for the next request.
func (g *gateway) refuse(ctx *fasthttp.RequestCtx, err error) {
	refusal, named := errors.AsType[envelope.Refusal](err)
	status, message := refusal.Status(), err.Error()
	_, headerTooLarge := errors.AsType[*fasthttp.ErrSmallBuffer](err)
	switch { // fasthttp's own errors may quote a token, so their text is not used
	case refusal == envelope.Unavailable:
		g.log.Error("cannot serve", "error", err)
		message = "the gateway cannot serve this request now"
	case named:
	case headerTooLarge:
		refusal, status = envelope.RequestTooLarge, http.StatusRequestHeaderFieldsTooLarge
		message = fmt.Sprintf("the request's header is over %d bytes", g.limits.RequestHeaders)
	case errors.Is(err, os.ErrDeadlineExceeded):
		refusal, status = envelope.MalformedRequest, http.StatusRequestTimeout
		message = fmt.Sprintf("the request was not sent within %s", g.limits.RequestTimeout)
	default:
		refusal, status, message = envelope.MalformedRequest, http.StatusBadRequest, "the request is not well-formed HTTP/1.1"
	}
	g.audit.Count(string(refusal))
	g.log.Info("refused", "client", ctx.RemoteAddr(), "code", refusal, "detail", message)

	ctx.Conn().(*clientConn).refused.Store(true)
	ctx.Response.Reset()
	ctx.SetStatusCode(status)
	ctx.SetConnectionClose()
	ctx.SetContentType("application/json")
	ctx.Response.Header.Set(envelope.HeaderError, string(refusal))
	ctx.SetBody(call.Object{"error": refusal, "message": message}.JSON())
}
