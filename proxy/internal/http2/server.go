// Package http2 is the gateway's HTTP/2 server. It turns the streams of a connection into requests for the pipeline.
package http2

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/transport/h2"
	"github.com/qifeng-gateway/qifeng/proxy/internal/front"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
)

const (
	// MaxStreams may be open on one connection.
	MaxStreams = 256
	// maxExchanges also counts the streams that are closed, and whose work has yet to end.
	maxExchanges = 4 * MaxStreams

	// connMemory is for two goroutines, a frame, HPACK's table, and the frames that wait to be written.
	connMemory = 128 << 10
	// streamMemory is for the goroutine of a request that is not verified yet.
	streamMemory = 16 << 10
)

// A Server answers the requests of connections that speak HTTP/2.
type Server struct {
	Handler   func(*inbound.Request) inbound.Response
	MaxHeader int
	// RequestTimeout bounds the sending of a request, and WriteTimeout the taking of each 256 KiB.
	RequestTimeout, WriteTimeout time.Duration
}

// A conn is a client's connection.
type conn struct {
	*front.Conn
	server  *Server
	streams *admission.Shared

	exchanges sync.WaitGroup
	count     atomic.Int32 // of those
}

// Serve is a front.Options.Serve.
func (s *Server) Serve(accepted *front.Conn) {
	defer accepted.Close()
	c := &conn{Conn: accepted, server: s, streams: accepted.Visitor.Share(connMemory, func() { accepted.Sit(connMemory) })}
	frames, err := h2.Accept(c.Wire, h2.Limits{Streams: MaxStreams, Header: s.MaxHeader, First: time.Until(c.Due), Idle: front.IdleTimeout, Write: s.WriteTimeout})
	if err != nil {
		return
	}
	defer c.exchanges.Wait()
	defer frames.Close()
	defer context.AfterFunc(c.Stopping(), frames.Retire)()
	for going := c.Begin(); going; c.Settle() {
		stream, err := frames.Next()
		if going = err == nil; stream != nil {
			c.begin(stream)
		}
	}
}

// begin seats a request before the next frame is read, so that the lobby is never behind the connection.
func (c *conn) begin(stream *h2.Stream) {
	if c.count.Load() >= maxExchanges {
		stream.Refuse()
		return
	}
	c.count.Add(1)
	c.exchanges.Add(1)
	header, _ := stream.Header() // it came with the stream
	x := &exchange{conn: c, stream: stream, visitor: c.streams.Arrive(stream.Refuse)}
	x.visitor.Sit(streamMemory + front.Copies*header.Size + front.FieldMemory(len(header.Fields)) + header.Unasked())
	stream.SetDeadline(time.Now().Add(c.server.RequestTimeout))
	go x.serve(header)
}
