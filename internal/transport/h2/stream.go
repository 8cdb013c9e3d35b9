package h2

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/net/http2"
)

const (
	// writePiece is what a peer must take within the write timeout.
	writePiece = 256 << 10
	// slack is the backlog that is not yet reported, as a socket's buffer would hide it.
	slack = 8 << 10
)

var errReset = errors.New("the HTTP/2 stream was given up")

// A Stream is one request and its response. It has one reader and one sender at a time, and anybody may reset it.
type Stream struct {
	conn    *Conn
	id      uint32
	changed sync.Cond
	err     error // why it broke off
	onFail  func()

	window          int // the peer's
	backlog         queue
	moved           int   // of the backlog, since the write timeout last began
	mark            int64 // where its latest frame ends in the connection's output
	inLine          bool
	ending, sentEnd bool

	input
}

func (c *Conn) newStream(id uint32) *Stream {
	s := &Stream{conn: c, id: id, window: c.streamWindow, input: input{credit: Window, span: Window}}
	s.changed.L, c.streams[id] = &c.mu, s
	return s
}

// await waits for a change, and reports false once a non-zero deadline has passed.
func (s *Stream) await(deadline time.Time) bool {
	if !deadline.IsZero() {
		left := time.Until(deadline)
		if left <= 0 {
			return false
		}
		defer time.AfterFunc(left, func() {
			s.conn.mu.Lock()
			defer s.conn.mu.Unlock()
			s.changed.Broadcast()
		}).Stop()
	}
	s.conn.due.Signal() // for what its caller has queued
	s.changed.Wait()
	return true
}

// SendHeader never waits. More must follow it.
func (s *Stream) SendHeader(fields []Field) {
	s.conn.mu.Lock()
	defer s.conn.unlock()
	if s.err == nil {
		s.conn.putHeader(s, fields, false)
	}
}

// Send neither waits nor keeps data. Unless it was all taken, Flush is due next.
func (s *Stream) Send(data []byte) (taken bool, err error) {
	c := s.conn
	c.mu.Lock()
	defer c.unlock()
	if s.err != nil {
		return false, s.err
	}
	c.flood.earn(len(data))
	for n := 1; n > 0 && len(data) > 0 && s.backlog.size == 0 && len(c.line) == 0; data = data[n:] {
		n = c.putData(s, data, false)
	}
	_, _ = s.backlog.Write(data)
	s.joinLine()
	return s.backlog.size <= slack, nil
}

// End sends the rest: a header, unless that is out already, and a body, which it keeps. It never waits.
func (s *Stream) End(fields []Field, body []byte) {
	s.conn.mu.Lock()
	defer s.conn.unlock()
	s.end(fields, body)
}

func (s *Stream) end(fields []Field, body []byte) {
	c := s.conn
	if s.err != nil {
		return
	}
	c.flood.earn(len(body))
	s.backlog.keep(body)
	if s.ending = true; fields != nil {
		c.putHeader(s, fields, len(body) == 0)
	} else if s.backlog.size == 0 {
		c.putData(s, nil, true)
	}
	s.closeIfDone()
	s.joinLine()
	c.serveLine()
}

func (s *Stream) joinLine() {
	if !s.inLine && s.backlog.size > 0 && s.window > 0 {
		s.conn.line, s.inLine = append(s.conn.line, s), true
	}
}

// queued notes a frame that has been given to the writer.
func (s *Stream) queued(last bool) {
	s.mark, s.sentEnd = s.conn.taken+int64(s.conn.unsent.size), last
}

// Flush waits for the peer's windows to let the backlog through, and resets a stream for which that takes too long.
func (s *Stream) Flush() error {
	s.conn.mu.Lock()
	defer s.conn.unlock()
	var deadline time.Time
	for s.backlog.size > 0 {
		if deadline.IsZero() || s.moved >= writePiece {
			deadline, s.moved = time.Now().Add(s.conn.limits.Write), 0
		}
		if !s.await(deadline) {
			s.reset(http2.ErrCodeCancel, fmt.Errorf("the HTTP/2 stream is not being read: %w", os.ErrDeadlineExceeded))
		}
	}
	return s.err
}

// AwaitWritten waits until none of the stream's frames takes up the connection's memory.
func (s *Stream) AwaitWritten() {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.written < s.mark && !c.hungUp {
		c.wrote.Wait()
	}
}

// Watch has onFail called, on a goroutine of its own, if the stream breaks off or has done so. Nil ends the watch.
func (s *Stream) Watch(onFail func()) {
	s.conn.mu.Lock()
	failed := s.err != nil
	s.onFail = onFail
	if s.conn.mu.Unlock(); failed && onFail != nil {
		onFail()
	}
}

// Reset ends the stream, unless both sides have, and drops what is unsent and unread.
func (s *Stream) Reset(code http2.ErrCode) {
	s.conn.mu.Lock()
	defer s.conn.unlock()
	s.reset(code, errReset)
	s.dropInput(errReset)
}

// Refuse is Reset for a request that nothing has acted on. It counts against the client, as a stream beyond the limit does.
func (s *Stream) Refuse() {
	s.Reset(http2.ErrCodeRefusedStream)
	s.conn.mu.Lock()
	defer s.conn.unlock()
	if err := s.conn.flood.reply(); err != nil {
		s.conn.fail(err)
	}
}

func (s *Stream) reset(code http2.ErrCode, cause error) {
	c := s.conn
	if c.streams[s.id] == nil {
		return
	}
	if !s.gotEnd {
		c.flood.late += s.credit
	}
	_ = c.out.WriteRSTStream(s.id, code)
	s.fail(cause)
}

// fail leaves what has arrived to be read.
func (s *Stream) fail(cause error) {
	s.err = cause
	s.backlog.clear()
	if s.onFail != nil {
		go s.onFail()
	}
	s.wake()
	s.close()
}

// closeIfDone follows the end of either side. A client that has had its answer is still told that its request was malformed.
func (s *Stream) closeIfDone() {
	if s.sentEnd && s.malformed {
		s.reset(http2.ErrCodeProtocol, errReset)
	} else if s.sentEnd && s.gotEnd {
		s.close()
	}
}

func (s *Stream) close() {
	c := s.conn
	if delete(c.streams, s.id); len(c.streams) == 0 && c.err == nil {
		c.idle.Reset(c.limits.Idle)
		c.endIfDone()
	}
}
