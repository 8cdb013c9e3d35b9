// Package http1 is the gateway's HTTP/1.1 server.
//
// It uses fasthttp's messages over the connections of package front. fasthttp's server
// reads a body before its header can be judged, never tells that a client has
// left, and keeps its buffers and a deep stack for as long as a stream is open.
package http1

import (
	"bufio"
	"sync"

	"github.com/qifeng-gateway/qifeng/internal/transport/sock"
	"github.com/qifeng-gateway/qifeng/proxy/internal/front"
)

const ordinaryHeader = 4 << 10

var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 16<<10) }}

// A Server answers the requests of connections that speak HTTP/1.1.
type Server struct {
	handler   func(*Request)
	maxHeader int
	// largeReaders hold the largest header, and readers an ordinary one.
	readers, largeReaders sync.Pool
}

// New returns a Server whose handler sets a request's Response, or calls its Stream.
func New(handler func(*Request), maxHeader int) *Server {
	s := &Server{handler: handler, maxHeader: maxHeader}
	s.readers.New = func() any { return bufio.NewReaderSize(nil, min(maxHeader, ordinaryHeader)) }
	s.largeReaders.New = func() any { return bufio.NewReaderSize(nil, maxHeader) }
	return s
}

// Serve is a front.Options.Serve.
func (s *Server) Serve(accepted *front.Conn) {
	c := &Conn{Conn: accepted, server: s}
	c.wire.Conn = accepted.Wire
	c.serve()
}

// A Conn is a client's connection.
type Conn struct {
	*front.Conn

	server *Server
	wire   sock.Watched // above TLS, where a closing alert is not mistaken for data
	hangup hangup
	used   bool
}

// serve answers requests until the connection ends, or a stream takes it over.
func (c *Conn) serve() {
	for again := true; again; {
		r := newRequest(c)
		if again = c.await(r.reader); again {
			r.readHeader()
			c.server.handler(r)
			again = c.answer(r)
		}
		stream := r.stream
		if r.recycle(); stream != nil {
			c.Socket.SetEager(true)
			stream((*Stream)(c), func(err error) { c.endStream(err, again) })
			return
		}
	}
	c.close()
}

// await waits for the first byte of a request.
func (c *Conn) await(reader *bufio.Reader) bool {
	if c.used && !c.Rest() {
		return false
	}
	c.used = true
	_, err := reader.Peek(1)
	return err == nil && c.Begin()
}

// answer writes a response, or a stream's header, and reports whether another request may follow.
func (c *Conn) answer(r *Request) (again bool) {
	unread := r.reader != nil && !r.skipBody() // what is left of it must not pass for the next request
	if unread || r.Header.ConnectionClose() || c.Stopping().Err() != nil {
		r.Response.SetConnectionClose()
	}
	w := writers.Get().(*bufio.Writer)
	w.Reset(&c.wire)
	if r.Response.SkipBody = r.Header.IsHead(); r.stream == nil {
		_ = r.Response.Write(w) // Flush reports it
	} else {
		r.Response.Header.SetContentLength(-1)
		_ = r.Response.Header.Write(w)
	}
	err := w.Flush()
	w.Reset(nil)
	writers.Put(w)
	if err != nil {
		c.Cut()
	} else if unread {
		c.Linger()
	}
	return err == nil && !r.Response.ConnectionClose()
}

func (c *Conn) close() {
	if c.hangup.stop != nil {
		c.hangup.stop()
	}
	c.Close()
}
