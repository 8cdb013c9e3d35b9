package h2

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// maxUnsent is how much may wait for the writer before streams have to keep their data.
const maxUnsent = 64 << 10

// An output gathers the frames of all streams, so that one write serves many.
type output struct {
	out     *http2.Framer // writes to unsent, and so cannot fail
	encoder *hpack.Encoder
	block   *bytes.Buffer // that it writes to
	unsent  queue

	window, streamWindow int       // the peer's: what is left of the connection's, and what a new stream has
	line                 []*Stream // those with a backlog that wait only for the connection
	lastServed           uint32    // as a GOAWAY has it

	due, wrote     sync.Cond // to the writer, and from it
	taken, written int64     // bytes, by the writer
	hungUp         bool
}

// unlock wakes the writer, if there is something for it to do.
func (c *Conn) unlock() {
	due := c.unsent.size > 0 || c.err != nil
	if c.mu.Unlock(); due {
		c.due.Signal()
	}
}

// write is the only one to wait for the wire.
func (c *Conn) write() {
	var batch queue
	var err error
	c.mu.Lock()
	for err == nil && (c.err == nil || c.unsent.size > 0) {
		if c.unsent.size == 0 {
			c.due.Wait()
			continue
		}
		batch, c.unsent = c.unsent, batch
		c.taken, c.flood.replies = c.taken+int64(batch.size), 0
		c.serveLine()
		c.mu.Unlock()
		_ = c.wire.SetWriteDeadline(time.Now().Add(c.limits.Write)) // on a closed connection the write fails too
		for ; batch.size > 0 && err == nil; batch.drop(len(batch.front())) {
			_, err = c.wire.Write(batch.front())
		}
		c.mu.Lock()
		c.written = c.taken
		c.wrote.Broadcast()
	}
	c.fail(err)
	c.mu.Unlock()
	c.hangUp(err == nil)
}

// hangUp also sees to it that the reader stops.
func (c *Conn) hangUp(inOrder bool) {
	deadline := time.Now()
	if half, ok := c.wire.(interface{ CloseWrite() error }); ok && inOrder && half.CloseWrite() == nil {
		deadline = deadline.Add(parting)
	}
	_ = c.wire.SetReadDeadline(deadline)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hungUp = true
	c.wrote.Broadcast()
}

// serveLine gives the streams a frame each in turn, while the connection has room.
func (c *Conn) serveLine() {
	for len(c.line) > 0 && c.window > 0 && c.unsent.size < maxUnsent {
		s := c.line[0]
		if c.line, s.inLine = c.line[1:], false; s.backlog.size > 0 {
			data := s.backlog.front()
			s.backlog.drop(c.putData(s, data, s.ending && len(data) == s.backlog.size))
			s.joinLine()
			s.closeIfDone()
		}
		if s.backlog.size == 0 || s.moved >= writePiece {
			s.changed.Broadcast()
		}
	}
}

// putData queues one frame, with as much of the data as there is room for, and returns how much that is.
func (c *Conn) putData(s *Stream, data []byte, last bool) (n int) {
	if n = min(len(data), frameSize, c.window, s.window); len(data) > 0 && (n <= 0 || c.unsent.size >= maxUnsent) {
		return 0
	}
	n = max(n, 0)
	head := [9]byte{1: byte(n >> 8), 2: byte(n), 3: byte(http2.FrameData)} // the Framer would copy the data once more
	if last = last && n == len(data); last {
		head[4] = byte(http2.FlagDataEndStream)
	}
	binary.BigEndian.PutUint32(head[5:], s.id)
	_, _ = c.unsent.Write(head[:])
	_, _ = c.unsent.Write(data[:n])
	c.window, s.window, s.moved = c.window-n, s.window-n, s.moved+n
	s.queued(last)
	return n
}

func (c *Conn) putHeader(s *Stream, fields []Field, last bool) {
	for _, field := range fields {
		_ = c.encoder.WriteField(field)
	}
	first := c.block.Next(frameSize)
	_ = c.out.WriteHeaders(http2.HeadersFrameParam{StreamID: s.id, BlockFragment: first, EndStream: last, EndHeaders: c.block.Len() == 0})
	for fragment := range slices.Chunk(c.block.Bytes(), frameSize) {
		_ = c.out.WriteContinuation(s.id, len(fragment) == c.block.Len(), c.block.Next(frameSize))
	}
	c.block.Reset()
	c.flood.earn(0)
	s.queued(last)
}
