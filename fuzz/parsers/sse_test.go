package parsers

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
)

type plainEvent struct{ Type, ID, Data string }

func plainOf(e sse.Event) plainEvent { return plainEvent{string(e.Type), string(e.ID), string(e.Data)} }

var lineEnd = regexp.MustCompile("\r\n|\r|\n")

// referenceSSE applies the WHATWG rules to a whole text, with the profile's changes.
func referenceSSE(text string, limit int) (events []plainEvent, end error) {
	var event plainEvent
	var data []string
	lines := lineEnd.Split(strings.TrimPrefix(text, "\ufeff"), -1)
	for i, line := range lines {
		name, value, _ := strings.Cut(line, ":")
		value = strings.TrimPrefix(value, " ")
		switch unended := i == len(lines)-1; {
		case len(line) > len("data: ")+limit:
			return events, sse.ErrTooLarge
		case unended && (line != "" || data != nil || event != plainEvent{}):
			return events, io.ErrUnexpectedEOF
		case !utf8.ValidString(line):
			return events, sse.ErrInvalidUTF8
		case line == "":
			if event.Type == "message" {
				event.Type = ""
			}
			if data != nil {
				events = append(events, event)
			}
			event, data = plainEvent{}, nil
		case name == "data":
			data = append(data, value)
			if event.Data = strings.Join(data, "\n"); len(event.Data) > limit {
				return events, sse.ErrTooLarge
			}
		case name == "event":
			event.Type = value
		case name == "id" && !strings.Contains(value, "\x00"):
			event.ID = value
		}
	}
	return events, io.EOF
}

// A splitReader gives its data in reads of the listed sizes, over and over.
type splitReader struct {
	rest, sizes []byte
	reads       int
}

func (r *splitReader) Read(p []byte) (int, error) {
	if len(r.sizes) > 0 {
		p = p[:min(len(p), 1+int(r.sizes[r.reads%len(r.sizes)]))]
	}
	n := copy(p, r.rest)
	if r.rest, r.reads = r.rest[n:], r.reads+1; len(r.rest) == 0 && r.reads%2 == 0 || n == 0 {
		return n, io.EOF
	}
	return n, nil
}

func readSSE(src io.Reader, limit int) (events []plainEvent, rewritten []byte, end error) {
	for reader := sse.NewReader(src, limit); ; {
		event, err := reader.Next()
		if err != nil {
			return events, rewritten, err
		}
		events, rewritten = append(events, plainOf(event)), event.Append(rewritten)
	}
}

func FuzzSSE(f *testing.F) {
	for _, seed := range []string{
		"\ufeffevent: a\r\nid: 7\r\ndata: one\r\ndata\r\ndata:  three\r\n\r\n: comment\rdata:x\r\rretry: 5\n\n",
		"event: message\nid: a\x00b\ndata: 姓名\n\nevent: lost\n\ndata: cut",
		"data: ok\n\n: \xff\n\n",
		"data: " + strings.Repeat("x", 1500) + "\ndata: y\n\n",
	} {
		f.Add([]byte(seed), []byte{2, 0, 200}, uint16(4000), uint8(0))
		f.Add([]byte(seed), []byte{}, uint16(8), uint8(3))
	}
	f.Fuzz(func(t *testing.T, text, sizes []byte, limit uint16, repeats uint8) {
		text = bytes.Repeat(text, 1+int(repeats%8)) // so that short inputs outgrow the first buffer
		want, wantEnd := referenceSSE(string(text), int(limit))
		for _, sizes := range [][]byte{nil, {0}, sizes} {
			got, rewritten, end := readSSE(&splitReader{rest: text, sizes: sizes}, int(limit))
			if !slices.Equal(got, want) || !errors.Is(end, wantEnd) {
				t.Fatalf("in reads of %v:\ngot  %q, %v\nwant %q, %v", sizes, got, end, want, wantEnd)
			}
			if again, _, _ := readSSE(bytes.NewReader(rewritten), len(rewritten)); !slices.Equal(again, want) {
				t.Fatalf("%q was written as %q", want, rewritten)
			}
		}
	})
}
