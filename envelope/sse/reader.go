// Package sse reads and writes Server-Sent Events by the WHATWG rules, with
// two differences: invalid UTF-8 is an error rather than repaired, and an
// event's ID is never inherited from an earlier event.
package sse

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/segmentio/asm/utf8"
)

// Errors of a Reader, besides those of its source.
var (
	ErrTooLarge    = errors.New("event or line is over the size limit")
	ErrInvalidUTF8 = errors.New("stream is not valid UTF-8")
)

// An Event is one block with data. Type is empty for the default, "message".
type Event struct {
	Type, ID, Data []byte
}

const (
	dataPrefix = "data: "
	bom        = "\xef\xbb\xbf"
)

// A Reader parses a stream in place. The slices of an Event point into the
// Reader's memory and hold until its next call, after which that memory may be
// another Reader's.
type Reader struct {
	// Resizing, if set, is told the size that the buffer is about to have. An error ends the reading.
	Resizing func(size int) error

	src   io.Reader
	limit int

	buf      []byte
	borrowed *[]byte // buf as the pool knows it
	pos      int     // start of the first unparsed line
	cr, lf   int     // no CR, and no LF, lies between pos and these

	// The event being gathered. Its lines are joined over their own field names.
	dataStart, dataEnd int
	hasData            bool
	eventType, id      []byte

	pastBOM  bool
	afterCR  bool // a LF that comes next belongs to the previous line
	retry    time.Duration
	lastSize int  // of the latest event, which predicts the next
	peak     int  // the buffer size that bursts have reached
	polled   bool // the source does not wait
	resume   int  // while it has nothing, the buffer size to go on with
	srcErr   error
	err      error
}

// NewReader returns a Reader whose events hold at most limit bytes of data.
func NewReader(src io.Reader, limit int) *Reader {
	return &Reader{src: src, limit: limit}
}

// Next returns the next event, waiting for input if it must. At the end of
// input it returns io.EOF, or io.ErrUnexpectedEOF if that is inside an event.
// Errors are final, except for syscall.EAGAIN from a source that does not wait.
// After that one the Reader holds no more memory than an unfinished event needs.
func (r *Reader) Next() (Event, error) {
	for {
		if event, ok := r.Buffered(); ok {
			return event, nil
		}
		if r.err == nil {
			r.err = r.fill()
		}
		if errors.Is(r.srcErr, syscall.EAGAIN) && r.err == nil {
			r.srcErr, r.err = nil, r.rest()
			return Event{}, cmp.Or[error](r.err, syscall.EAGAIN)
		}
		if r.err != nil {
			return Event{}, r.err
		}
	}
}

// Buffered returns the next event if it has already been read from the source.
// It never waits, and leaves errors for Next to report.
func (r *Reader) Buffered() (Event, bool) {
	for r.err == nil {
		start, end, ok := r.line()
		switch {
		case !ok:
			return Event{}, false
		case start < end:
			r.err = r.field(start, end)
		default:
			if event, ok := r.dispatch(); ok {
				return event, true
			}
		}
	}
	return Event{}, false
}

// InsideEvent reports whether input has been read that no event has yet been made of.
func (r *Reader) InsideEvent() bool {
	return r.hasData || r.pos < len(r.buf) || len(r.eventType)+len(r.id) > 0
}

// Retry returns how long the stream has asked a client to wait before it reconnects, or zero.
func (r *Reader) Retry() time.Duration { return r.retry }

// line consumes one whole line and returns its bounds in buf.
func (r *Reader) line() (start, end int, ok bool) {
	if !r.pastBOM {
		if len(r.buf) < len(bom) && bom[:len(r.buf)] == string(r.buf) {
			return 0, 0, false
		}
		r.pos, r.pastBOM = len(r.buf)-len(bytes.TrimPrefix(r.buf, []byte(bom))), true
	}
	if r.afterCR && r.pos < len(r.buf) {
		r.afterCR = false
		if r.buf[r.pos] == '\n' {
			r.pos++
		}
	}
	r.cr, r.lf = r.find('\r', r.cr), r.find('\n', r.lf)
	start, end = r.pos, min(r.cr, r.lf)
	if end-start-len(dataPrefix) > r.limit {
		r.err = ErrTooLarge
	}
	if r.err != nil || end == len(r.buf) {
		return 0, 0, false
	}
	r.pos, r.afterCR = end+1, end == r.cr
	return start, end, true
}

// find resumes an earlier search, so that no byte is scanned twice.
func (r *Reader) find(c byte, from int) int {
	if from = max(from, r.pos); from == len(r.buf) || r.buf[from] == c {
		return from
	}
	if i := bytes.IndexByte(r.buf[from:], c); i >= 0 {
		return from + i
	}
	return len(r.buf)
}

func (r *Reader) field(start, end int) error {
	line := r.buf[start:end]
	if !utf8.Valid(line) {
		return ErrInvalidUTF8
	}
	name, value := line, line[len(line):]
	if colon := slices.Index(line, ':'); colon >= 0 { // near the start, so no need for vectors
		name, value = line[:colon], line[colon+1:]
	}
	if len(value) > 0 && value[0] == ' ' {
		value = value[1:]
	}
	switch string(name) {
	case "data":
		if r.hasData {
			r.buf[r.dataEnd] = '\n'
			r.dataEnd += 1 + copy(r.buf[r.dataEnd+1:], value)
		} else {
			r.dataStart, r.dataEnd, r.hasData = end-len(value), end, true
		}
		if r.dataEnd-r.dataStart > r.limit {
			return ErrTooLarge
		}
	case "event":
		r.eventType = append(r.eventType[:0], value...)
	case "id":
		if bytes.IndexByte(value, 0) < 0 {
			r.id = append(r.id[:0], value...)
		}
	case "retry":
		if milliseconds, err := strconv.ParseUint(string(value), 10, 32); err == nil {
			r.retry = time.Duration(milliseconds) * time.Millisecond
		}
	}
	return nil
}

func (r *Reader) dispatch() (event Event, ok bool) {
	if ok = r.hasData; ok {
		event = Event{Type: r.eventType, ID: r.id, Data: r.buf[r.dataStart:r.dataEnd:r.dataEnd]}
		if string(event.Type) == "message" {
			event.Type = nil
		}
		r.lastSize = len(event.Data)
	}
	r.dataStart, r.dataEnd, r.hasData = 0, 0, false
	r.eventType, r.id = r.eventType[:0], r.id[:0]
	return event, ok
}

// fill reads from the source once.
func (r *Reader) fill() error {
	if r.srcErr != nil {
		if r.InsideEvent() && errors.Is(r.srcErr, io.EOF) {
			return io.ErrUnexpectedEOF
		}
		return r.srcErr
	}
	if r.polled && r.resume == 0 && r.read() { // usually to hear that there is no more, which needs no room
		return nil
	}
	size := r.resume
	if size == 0 {
		size = r.nextSize()
	}
	if r.kept() == 0 && size > quietBuffer && !r.polled {
		size = probeBuffer
	}
	if err := r.moveTo(size); err != nil {
		return err
	}
	r.resume = 0
	r.read()
	return nil
}

// read reports whether the source had anything to say.
func (r *Reader) read() bool {
	var n int
	n, r.srcErr = r.src.Read(r.buf[len(r.buf):cap(r.buf)])
	r.buf = r.buf[:len(r.buf)+n]
	return n > 0 || r.srcErr != nil
}
