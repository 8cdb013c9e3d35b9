package http1

import (
	"io"
	"strconv"
	"sync"
)

// A Stream is a chunked body, for one sender at a time.
type Stream Conn

const maxPooledChunk = 4 << 20

var chunks = sync.Pool{New: func() any { return new([]byte) }}

// Send never waits. Unless the client took all of the chunk, which must not be empty, Flush is due next.
func (s *Stream) Send(data []byte) (taken bool, err error) {
	chunk := chunks.Get().(*[]byte)
	*chunk = append(strconv.AppendInt((*chunk)[:0], int64(len(data)), 16), "\r\n"...)
	*chunk = append(append(*chunk, data...), "\r\n"...)
	if _, err = s.wire.Write(*chunk); cap(*chunk) <= maxPooledChunk {
		chunks.Put(chunk)
	}
	return !s.Socket.Behind(), err
}

// Flush waits for the client to take what it was sent.
func (s *Stream) Flush() error { return s.Socket.Flush() }

// endStream gives the connection a goroutine again.
func (c *Conn) endStream(err error, again bool) {
	if err == nil {
		_, _ = io.WriteString(&c.wire, "0\r\n\r\n") // the next request finds a broken connection
		err = c.Socket.Flush()
	}
	if c.Socket.SetEager(false); err != nil {
		c.Cut()
	}
	if err == nil && again {
		c.serve()
	} else {
		c.close()
	}
}
