package http2

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/transport/h2"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
)

// maxUpload is the most that a client may send ahead of the reading of a body.
const maxUpload = 1 << 20

func (x *exchange) request(h h2.Header) *inbound.Request {
	r := x.conn.Request()
	r.Visitor, r.Watch, r.Method, r.Target, r.Length = x.visitor, x.watch, h.Method, h.Path, h.Length
	if r.Err = h.Err; r.Err == nil {
		r.Header, r.Err = asSent(h)
	}
	if errors.Is(r.Err, h2.ErrHeaderTooLarge) {
		r.Err = inbound.ErrHeaderTooLarge
	} else if r.Err != nil {
		r.Err = fmt.Errorf("%w: %w", envelope.MalformedRequest, r.Err)
	}
	r.Body = &body{stream: x.stream, length: h.Length, awaited: strings.EqualFold(r.Header.Get("Expect"), "100-continue")}
	return r
}

// asSent returns the header that the same request has in HTTP/1.1, with its repeats in their order.
func asSent(h h2.Header) (http.Header, error) {
	header := make(http.Header, len(h.Fields)+1)
	for _, f := range h.Fields {
		header.Add(f.Name, f.Value)
	}
	if crumbs := header["Cookie"]; len(crumbs) > 1 { // HTTP/2 lets a client split one
		header.Set("Cookie", strings.Join(crumbs, "; "))
	}
	switch hosts := header["Host"]; {
	case h.Authority == "":
	case hosts == nil:
		header.Set("Host", h.Authority)
	case envelope.Authority(hosts[0]) != envelope.Authority(h.Authority):
		return header, h2.Malformed("host and :authority differ")
	}
	return header, nil
}

// A body is invited by its first read, which comes once its call has paid for the length that it states.
type body struct {
	stream         *h2.Stream
	length         int
	awaited, begun bool
}

func (b *body) Read(p []byte) (int, error) {
	if !b.begun {
		if b.begun = true; b.awaited {
			b.stream.SendHeader([]h2.Field{{Name: ":status", Value: "100"}})
		}
		b.stream.Widen(min(b.length, maxUpload))
	}
	return b.stream.Read(p)
}
