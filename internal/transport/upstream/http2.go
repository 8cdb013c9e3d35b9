package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http2"

	"github.com/qifeng-gateway/qifeng/internal/transport/h2"
	"github.com/qifeng-gateway/qifeng/internal/transport/sock"
)

// A sharedLine is a place on an HTTP/2 connection.
type sharedLine struct {
	*h2.Conn
	body int
}

func (l sharedLine) discard() { l.Release(l.body) }

func (l sharedLine) exchange(ctx context.Context, c *Client, request *Request, deadline time.Time) (*Response, error) {
	fields, err := c.fields(request)
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		l.discard()
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	toHEAD := request.Method == http.MethodHead
	stream, err := l.Open(fields, request.Body, toHEAD)
	if err != nil {
		return nil, err
	}
	body := &streamBody{stream: stream}
	body.content, body.disarm = stream, context.AfterFunc(ctx, body.Cut)
	stream.SetDeadline(deadline)
	response, err := body.open(toHEAD)
	if err != nil {
		body.Close()
		return nil, err
	}
	return response, nil
}

func (c *Client) fields(request *Request) (fields []h2.Field, err error) {
	server := c.Route.Upstream
	fields = append(make([]h2.Field, 0, 16), h2.Field{Name: ":path"},
		h2.Field{Name: ":method", Value: request.Method}, h2.Field{Name: ":scheme", Value: server.Scheme}, h2.Field{Name: ":authority", Value: server.Host})
	target := c.describe(request, func(name, value string) {
		f := h2.Field{Name: strings.ToLower(name), Value: value}
		fields = append(slices.DeleteFunc(fields, func(earlier h2.Field) bool { return earlier.Name == f.Name }), f)
		err = errors.Join(err, h2.CheckField(f))
	})
	fields[0].Value = target
	return fields, err
}

// A streamBody is the Body of an HTTP/2 stream.
type streamBody struct {
	decoding
	stream *h2.Stream
	disarm func() bool
}

func (b *streamBody) open(toHEAD bool) (*Response, error) {
	h, err := b.stream.Header()
	status, notNumber := strconv.Atoi(h.Status)
	switch {
	case errors.Is(err, h2.ErrRefused):
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	case err != nil:
		return nil, fmt.Errorf("waiting for the response: %w", err)
	case h.Err != nil:
		return nil, fmt.Errorf("reading the response header, of at most %d bytes: %w", maxHeader, h.Err)
	case notNumber != nil || len(h.Status) != 3 || status < http.StatusOK || status > 599:
		return nil, fmt.Errorf("status %.10q cannot be relayed", h.Status)
	}
	r := &Response{Status: status, Body: b, length: h.Length, stream: b.stream, header: make([]field, len(h.Fields))}
	for i, f := range h.Fields {
		r.header[i] = field{f.Name, f.Value}
	}
	if r.isStream = isStream(status, r.Header("content-type"), toHEAD); r.length == 0 {
		return r, nil
	}
	return r, b.undo(r.Header("content-encoding"))
}

func (b *streamBody) Read(p []byte) (int, error) {
	n, err := b.decoding.Read(p)
	if b.compressed && errors.Is(err, io.EOF) && b.stream.Broken() { // a decoder may take a cut for its end
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (b *streamBody) SetDeadline(t time.Time) { b.stream.SetDeadline(t) }

// Poll cannot serve a compressed body, since a decoder takes any error as final.
func (b *streamBody) Poll(w sock.Waker) bool { return !b.compressed && b.stream.Poll(w) }

func (b *streamBody) Cut() { b.stream.Reset(http2.ErrCodeCancel) }

func (b *streamBody) Close() {
	b.disarm()
	b.Cut()
}
