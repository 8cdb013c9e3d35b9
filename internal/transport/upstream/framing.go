package upstream

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"syscall"
)

// A framedBody reads a body of known length, or in chunks.
//
// Chunks are unwrapped here because a relay needs what neither library gives:
// all that has arrived, in one call, and no waiting once it has any.
// fasthttp's reader returns a chunk at a time, and both can block on the rest
// of a chunk while holding a whole event.
type framedBody struct {
	src    io.Reader
	left   int  // of the body, or of this chunk
	expect part // what comes after those bytes
	line   []byte
	excess bool  // the server sent more than the body
	err    error // io.EOF only at the framing's own end
}

type part int

const (
	theEnd part = iota
	chunkSize
	chunkEnd
	trailer
)

const maxFramingLine = 4 << 10

var errBadChunk = errors.New("the response's chunked framing is broken")

// drained reports whether the connection stands at the start of the next response.
func (b *framedBody) drained() bool { return b.ended() && !b.excess }

func (b *framedBody) ended() bool { return b.expect == theEnd && b.left == 0 }

func (b *framedBody) Read(p []byte) (n int, err error) {
	for n == 0 && b.err == nil {
		if b.ended() {
			b.err = io.EOF
			break
		}
		if n, err = b.src.Read(p); len(p) == 0 || errors.Is(err, syscall.EAGAIN) {
			return 0, err
		}
		if n = b.unwrap(p[:n]); n > 0 || b.err != nil || b.ended() {
			continue // a connection repeats its error
		}
		if b.err = err; errors.Is(err, io.EOF) {
			b.err = io.ErrUnexpectedEOF
		}
	}
	if n > 0 {
		return n, nil
	}
	return 0, b.err
}

// unwrap moves the content to the front of raw, and returns its length.
func (b *framedBody) unwrap(raw []byte) (n int) {
	for rest := raw; len(rest) > 0 && b.err == nil; {
		if b.left > 0 {
			size := copy(raw[n:], rest[:min(b.left, len(rest))])
			n, b.left, rest = n+size, b.left-size, rest[size:]
			continue
		}
		if b.expect == theEnd {
			b.excess = true
			break
		}
		if size, length := plainChunkHead(rest); b.expect == chunkEnd && len(b.line) == 0 && size > 0 {
			b.left, rest = size, rest[length:]
			continue
		}
		piece, after, whole := bytes.Cut(rest, []byte("\n"))
		if b.line, rest = append(b.line, piece...), after; len(b.line) > maxFramingLine {
			b.err = errBadChunk
		} else if whole {
			b.err, b.line = b.takeLine(b.line), b.line[:0]
		}
	}
	return n
}

// plainChunkHead is the quick way from one chunk's end to the next one's content. Its size is 0 for anything unusual.
func plainChunkHead(raw []byte) (size, length int) {
	if len(raw) < 8 || string(raw[:2]) != "\r\n" {
		return 0, 0
	}
	for length = 2; length < 6 && hexValues[raw[length]] > 0; length++ {
		size = size<<4 + int(hexValues[raw[length]]-1)
	}
	if string(raw[length:length+2]) != "\r\n" {
		return 0, 0
	}
	return size, length + 2
}

// hexValues has each digit's value, plus one.
var hexValues = func() (values [256]byte) {
	for i := range byte(16) {
		values["0123456789abcdef"[i]], values["0123456789ABCDEF"[i]] = i+1, i+1
	}
	return values
}()

func (b *framedBody) takeLine(line []byte) error {
	line, crlf := bytes.CutSuffix(line, []byte("\r"))
	switch {
	case !crlf, b.expect == chunkEnd && len(line) > 0:
		return errBadChunk
	case b.expect == chunkEnd:
		b.expect = chunkSize
	case b.expect == chunkSize:
		digits, _, _ := bytes.Cut(line, []byte(";"))
		size, err := strconv.ParseUint(string(bytes.TrimRight(digits, " \t")), 16, 31)
		if err != nil {
			return errBadChunk
		}
		if b.left, b.expect = int(size), chunkEnd; size == 0 {
			b.expect = trailer
		}
	case len(line) == 0:
		b.expect = theEnd
	}
	return nil
}
