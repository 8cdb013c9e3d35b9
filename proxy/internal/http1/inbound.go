package http1

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
)

// Serving returns the Handler for one that knows nothing of HTTP/1.1.
func Serving(handle func(*inbound.Request) inbound.Response) func(*Request) {
	return func(r *Request) {
		request := r.Conn.Request()
		request.Err, request.Body, request.Watch = r.Err, r, r.Conn.watch
		if h := &r.Header; r.Err == nil {
			request.Method, request.Target, request.Length = string(h.Method()), string(h.RequestURI()), h.ContentLength()
			if request.Header, request.Err = asSent(h); request.Length < -1 { // neither a length nor chunks
				request.Length = 0
			}
		}
		r.respond(handle(request))
	}
}

// asSent keeps the repeats that fasthttp's own view merges. Its error is for what fasthttp
// tolerates, since its two views of such a header can differ.
func asSent(h *fasthttp.RequestHeader) (header http.Header, err error) {
	malformed := func(how string) { err = cmp.Or(err, fmt.Errorf("%w: %s", envelope.MalformedRequest, how)) }
	raw := h.RawHeaders()
	lines := bytes.Count(raw, []byte("\n"))
	if lines != bytes.Count(raw, []byte("\r\n")) || bytes.Contains(raw, []byte("\n ")) || bytes.Contains(raw, []byte("\n\t")) {
		malformed("a header line is folded, or does not end in CRLF")
	}
	// The names share one allocation, and so do the lists. Each value has its own, since some are kept for long.
	var names strings.Builder
	names.Grow(16 * lines)
	header, values := make(http.Header, lines), make([]string, 0, lines)
	for field, value := range h.AllInOrder() {
		names.Write(field)
		name := names.String()[names.Len()-len(field):]
		if values = append(values, string(value)); header[name] == nil {
			header[name] = slices.Clip(values[len(values)-1:])
		} else {
			header[name] = append(header[name], values[len(values)-1])
		}
		if bytes.IndexByte(field, ' ') >= 0 {
			malformed("a header's name has a space in it")
		}
	}
	if !h.IsHTTP11() {
		malformed("only HTTP/1.1 is spoken, and HTTP/2 where the handshake has agreed on it")
	} else if header["Transfer-Encoding"] != nil && (header["Content-Length"] != nil || h.ContentLength() != -1) {
		malformed("the body's framing is ambiguous")
	}
	return header, err
}

func (r *Request) respond(response inbound.Response) {
	r.Response.SetStatusCode(response.Status)
	for name, value := range response.Header {
		r.Response.Header.Set(name, value)
	}
	if r.Done = response.Done; response.Last {
		r.Response.SetConnectionClose()
	}
	if send := response.Stream; send != nil {
		r.Stream(send)
	} else {
		r.Response.SetBodyRaw(response.Body)
	}
}
