package upstream

import (
	"bytes"
	"io"
	"regexp"
	"strconv"
	"testing"
	"testing/iotest"
)

var (
	sizeLine = regexp.MustCompile(`^([0-9A-Fa-f]+)[ \t]*(;[^\n]*)?\r\n`)
	trailers = regexp.MustCompile(`^([^\n]+\r\n)*?\r\n`)
)

// unchunk follows RFC 9112 section 7.1. It returns the content before any fault, and what follows a whole body.
func unchunk(wire []byte) (content, after []byte, whole bool) {
	for {
		line := sizeLine.FindSubmatch(wire)
		if line == nil {
			return content, nil, false
		}
		size, err := strconv.ParseInt(string(line[1]), 16, 32)
		if wire = wire[len(line[0]):]; err != nil {
			return content, nil, false
		} else if size == 0 {
			end := trailers.Find(wire)
			return content, wire[len(end):], end != nil
		}
		taken := min(int(size), len(wire))
		content = append(content, wire[:taken]...)
		if wire, whole = bytes.CutPrefix(wire[taken:], []byte("\r\n")); !whole {
			return content, nil, false
		}
	}
}

func FuzzChunkedBody(f *testing.F) {
	f.Add([]byte("3;a=b\r\none\r\n0A \r\n0123\r\n6789\r\n0\r\nA: b\r\n\r\n"))
	f.Add([]byte("1\r\nx\r\n0\r\n\r\nHTTP/1.1 200"))
	f.Add([]byte("1\r\nxy\r\n"))
	f.Add([]byte("ffffffff\r\nx"))
	f.Fuzz(func(t *testing.T, wire []byte) {
		wire = wire[:min(len(wire), maxFramingLine)]
		want, after, whole := unchunk(wire)
		for _, split := range []func(io.Reader) io.Reader{iotest.HalfReader, iotest.OneByteReader, iotest.DataErrReader} {
			body := &framedBody{src: split(bytes.NewReader(wire)), expect: chunkSize}
			got, err := io.ReadAll(body)
			if !bytes.Equal(got, want) || whole != (err == nil) {
				t.Fatalf("got %q, %v; want %q, whole: %t", got, err, want, whole)
			}
			if body.drained() && !whole || whole && len(after) == 0 && !body.drained() {
				t.Fatalf("drained: %t, with %q after the body", body.drained(), after)
			}
		}
	})
}
