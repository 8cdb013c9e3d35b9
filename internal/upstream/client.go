// Package upstream calls the bank's servers.
//
// It uses fasthttp's messages over connections of its own, because fasthttp's
// client cannot be cancelled while it waits, keeps one deadline for a whole
// stream, normalises paths and retries. This one never sends a request twice.
package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"
)

// ErrNotSent says that the server cannot have seen the request.
var ErrNotSent = errors.New("the request was not sent")

// A Request is forwarded byte for byte.
type Request struct {
	Method, Target string
	Header         map[string]string
	Body           []byte
}

// A Client calls one server.
type Client struct {
	host string
	pool *pool
}

// NewClient returns a Client for the scheme and host of server. config may be nil.
func NewClient(server *url.URL, config *tls.Config) *Client {
	return &Client{host: server.Host, pool: newPool(server, config)}
}

// Close closes the idle connections, and those in use as they come back.
func (c *Client) Close() { c.pool.close() }

// Do sends a request and reads the response's header. The deadline covers the
// body too, unless the caller moves it. Cancelling ctx cuts the connection.
func (c *Client) Do(ctx context.Context, request *Request, deadline time.Time) (*Response, error) {
	conn, err := c.pool.get(ctx, deadline)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	r := &Response{conn: conn, pool: c.pool, toHEAD: request.Method == http.MethodHead}
	r.disarm = context.AfterFunc(ctx, conn.discard)
	_ = conn.SetDeadline(deadline) // on a closed connection the write fails too

	// A server may answer early and stop reading, so a failed write is not final.
	_, writeErr := (&net.Buffers{c.header(request), request.Body}).WriteTo(conn.Conn.Conn)
	if err = r.readHeader(); err == nil {
		err = r.openBody()
	}
	r.reusable = r.reusable && writeErr == nil
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (c *Client) header(request *Request) []byte {
	var h fasthttp.RequestHeader
	h.DisableSpecialHeader() // add, reorder and default nothing
	h.SetMethod(request.Method)
	h.SetRequestURI(request.Target)
	h.Set("Host", c.host)
	h.Set("Accept-Encoding", "identity")
	if len(request.Body) > 0 || request.Method != http.MethodGet && request.Method != http.MethodHead {
		h.Set("Content-Length", strconv.Itoa(len(request.Body)))
	}
	for name, value := range request.Header {
		h.Set(name, value)
	}
	return h.Header()
}

const maxInterimResponses = 8

var errBadHeader = fmt.Errorf("the response header is cut, is not HTTP/1.1, or is over %d bytes", readBuffer)

func (r *Response) readHeader() error {
	for range maxInterimResponses {
		if _, err := r.conn.reader.Peek(1); err != nil {
			return fmt.Errorf("waiting for the response: %w", err)
		}
		err := r.header.Read(r.conn.reader)
		switch r.Status = r.header.StatusCode(); {
		case errors.Is(err, fasthttp.ErrTimeout), errors.Is(err, os.ErrDeadlineExceeded):
			return fmt.Errorf("reading the response header: %w", os.ErrDeadlineExceeded)
		case err != nil: // not wrapped: fasthttp quotes what it read
			return errBadHeader
		case r.Status == http.StatusSwitchingProtocols || r.Status > 599:
			return fmt.Errorf("status %d cannot be relayed", r.Status)
		case r.Status >= http.StatusOK:
			return nil
		}
	}
	return errBadHeader
}
