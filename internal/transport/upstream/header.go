package upstream

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	maxHeader           = 16 << 10
	maxInterimResponses = 8
)

var errBadHeader = fmt.Errorf("the response header is cut, is not HTTP/1.1, or is over %d bytes", maxHeader)

var requestHeaders = sync.Pool{New: func() any { return new(fasthttp.RequestHeader) }}

type field struct{ name, value string }

// A parser is borrowed for one header, so that an open stream holds none.
type parser struct {
	reader *bufio.Reader
	header fasthttp.ResponseHeader
}

var parsers = sync.Pool{New: func() any { return &parser{reader: bufio.NewReaderSize(nil, maxHeader)} }}

func (c *conn) exchange(ctx context.Context, client *Client, request *Request, deadline time.Time) (*Response, error) {
	body := &wireBody{intake: intake{conn: c}, pool: client.pool}
	body.disarm = context.AfterFunc(ctx, c.discard)
	_ = c.SetDeadline(deadline) // on a closed connection the write fails too

	// A server may answer early and stop reading, so a failed write is not final.
	writeErr := c.write(client.header(request), request.Body)
	response, err := body.open(request.Method == http.MethodHead)
	if writeErr != nil {
		body.keepFor = 0
	}
	if err != nil {
		body.Cut()
		body.Close()
		return nil, err
	}
	return response, nil
}

// header leaves room for a small body after it.
func (c *Client) header(request *Request) []byte {
	h := requestHeaders.Get().(*fasthttp.RequestHeader)
	defer requestHeaders.Put(h)
	h.Reset()
	h.DisableSpecialHeader() // add, reorder and default nothing
	h.SetMethod(request.Method)
	h.Set("Host", c.Route.Upstream.Host)
	h.SetRequestURI(c.describe(request, h.Set))
	header := h.Header()
	return append(make([]byte, 0, len(header)+min(len(request.Body), oneWrite)), header...)
}

// open reads the header, and prepares to read the body.
func (b *wireBody) open(toHEAD bool) (*Response, error) {
	p := parsers.Get().(*parser)
	defer parsers.Put(p)
	p.reader.Reset(b.intake.conn)
	defer b.intake.conn.Reclaim(p.reader)
	if err := p.read(); err != nil {
		return nil, err
	}
	h := &p.header
	h.SetNoDefaultContentType(true)
	r := &Response{Status: h.StatusCode(), Body: b, length: h.ContentLength()}
	for name, value := range h.All() {
		r.header = append(r.header, field{strings.ToLower(string(name)), string(value)})
	}
	if !h.ConnectionClose() {
		b.keepFor = idleFor(h.Peek("Keep-Alive"))
	}
	if toHEAD || r.Status == http.StatusNoContent || r.Status == http.StatusNotModified {
		r.length = 0
	}
	r.unframed = r.length < -1
	r.isStream = isStream(r.Status, string(h.ContentType()), toHEAD)
	return r, b.frame(r.length, string(h.ContentEncoding()))
}

func (p *parser) read() error {
	for range maxInterimResponses {
		if _, err := p.reader.Peek(1); err != nil {
			return fmt.Errorf("waiting for the response: %w", err)
		}
		err := p.header.Read(p.reader)
		switch status := p.header.StatusCode(); {
		case errors.Is(err, fasthttp.ErrTimeout), errors.Is(err, os.ErrDeadlineExceeded):
			return fmt.Errorf("reading the response header: %w", os.ErrDeadlineExceeded)
		case err != nil: // not wrapped: fasthttp quotes what it read
			return errBadHeader
		case status == http.StatusSwitchingProtocols || status > 599:
			return fmt.Errorf("status %d cannot be relayed", status)
		case status >= http.StatusOK:
			return nil
		}
	}
	return errBadHeader
}

func (b *wireBody) frame(length int, coding string) error {
	b.framing.src, b.content = &b.intake, &b.framing
	switch {
	case length == 0:
		return nil
	case length > 0:
		b.framing.left = length
	case length == -1:
		b.framing.expect = chunkSize
	default: // it ends with the connection
		b.content, b.keepFor = &b.intake, 0
	}
	return b.undo(coding)
}
