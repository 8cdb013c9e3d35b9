package sse_test

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
)

// readAll gives each event as "type|id|data".
func readAll(src io.Reader, limit int) (events []string, err error) {
	r := sse.NewReader(src, limit)
	for {
		e, err := r.Next()
		if errors.Is(err, syscall.EAGAIN) {
			continue
		} else if err != nil {
			return events, err
		}
		events = append(events, string(e.Type)+"|"+string(e.ID)+"|"+string(e.Data))
	}
}

func TestReader(t *testing.T) {
	for name, c := range map[string]struct {
		input string
		want  []string
		err   error
	}{
		"line endings":      {"data: a\n\ndata: b\r\n\r\ndata: c\r\rdata: d\r\n\n", []string{"||a", "||b", "||c", "||d"}, io.EOF},
		"one BOM":           {"\ufeffdata: a\n\n\ufeffdata: b\n\n", []string{"||a"}, io.EOF},
		"two BOMs":          {"\ufeff\ufeffdata: a\n\n", nil, io.EOF},
		"data forms":        {"data:x\ndata\ndata:  y\ndata: a:b\n\n", []string{"||x\n\n y\na:b"}, io.EOF},
		"empty data":        {"data\n\ndata:\ndata:\n\n", []string{"||", "||\n"}, io.EOF},
		"fields between":    {"data: a\n: c\nevent: t\nid: 1\ndata: b\nretry: 1\nData: no\n\n", []string{"t|1|a\nb"}, io.EOF},
		"nothing inherited": {"event: t\nid: 1\n\ndata: a\nid: 2\n\ndata: b\n\n", []string{"|2|a", "||b"}, io.EOF},
		"last field wins":   {"event: a\nevent: message\nid: 1\nid: 2\nid: 3\x00\ndata: x\n\n", []string{"|2|x"}, io.EOF},
		"UTF-8":             {"data: 华东\n\n", []string{"||华东"}, io.EOF},
		"bad UTF-8":         {"data: a\n\n: \xff\n\ndata: b\n\n", []string{"||a"}, sse.ErrInvalidUTF8},
		"cut in a line":     {"data: a\n\ndata: b", []string{"||a"}, io.ErrUnexpectedEOF},
		"cut in an event":   {"data: a\n", nil, io.ErrUnexpectedEOF},
		"cut after a type":  {"event: a\n", nil, io.ErrUnexpectedEOF},
		"ends in a comment": {"data: a\n\n: bye\n", []string{"||a"}, io.EOF},
		"at the limit":      {"data: 12345678\ndata: 1234567\n\n", []string{"||12345678\n1234567"}, io.EOF},
		"over the limit":    {"data: 12345678\ndata: 12345678\n\n", nil, sse.ErrTooLarge},
		"endless comment":   {":" + strings.Repeat("x", 30), nil, sse.ErrTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			for _, src := range []io.Reader{
				strings.NewReader(c.input),
				iotest.OneByteReader(strings.NewReader(c.input)),
				iotest.DataErrReader(strings.NewReader(c.input)),
			} {
				if got, err := readAll(src, 16); !slices.Equal(got, c.want) || !errors.Is(err, c.err) {
					t.Errorf("got %q, %v; want %q, %v", got, err, c.want, c.err)
				}
			}
		})
	}
}

func TestEventEndedByCRDoesNotWait(t *testing.T) {
	src := io.MultiReader(strings.NewReader("data: a\r\r"), readerFunc(func([]byte) (int, error) {
		t.Error("read again before handing out the event")
		return 0, io.EOF
	}))
	if e, err := sse.NewReader(src, 16).Next(); err != nil || string(e.Data) != "a" {
		t.Fatalf("got %q, %v", e.Data, err)
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestWrittenEventsSurviveAnySplitAndLineEnding(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 400 {
		var wire []byte
		var want []string
		for range random.IntN(8) {
			var data strings.Builder
			for range random.IntN(6) {
				piece := []string{"\n", " ", ":", "data: ", "é", "x"}[random.IntN(6)]
				data.WriteString(strings.Repeat(piece, 1<<random.IntN(15)))
			}
			e := sse.Event{Type: []byte("tt")[:random.IntN(3)], ID: []byte("7")[:random.IntN(2)], Data: []byte(data.String())}
			wire = append(e.Append(wire), sse.KeepAlive[:len(sse.KeepAlive)*random.IntN(2)]...)
			want = append(want, string(e.Type)+"|"+string(e.ID)+"|"+data.String())
		}
		src := strings.NewReader(strings.ReplaceAll(string(wire), "\n", []string{"\n", "\r", "\r\n"}[random.IntN(3)]))
		got, err := readAll(readerFunc(func(p []byte) (int, error) {
			if round%2 == 1 && random.IntN(2) == 0 {
				return 0, syscall.EAGAIN
			}
			return src.Read(p[:min(len(p), 1+random.IntN(1<<random.IntN(17)))])
		}), 1<<20)
		if !errors.Is(err, io.EOF) || !slices.Equal(got, want) {
			t.Fatalf("got %d events and %v; want %d, unchanged", len(got), err, len(want))
		}
	}
}

// A waiting Reader holds the buffer that it has offered to its source.
func TestAQuietReaderHoldsNoLargeBuffer(t *testing.T) {
	event := "data: " + strings.Repeat("x", 300) + "\n\n"
	burst, huge := strings.Repeat(event, 150), "data: "+strings.Repeat("x", 1<<20)+"\n\n"
	arrivals := []struct {
		text      string
		mostReads int
	}{{burst, 8}, {burst, 3}, {burst, 2}, {event, 2}, {event, 1}, {huge, 20}, {sse.KeepAlive + event, 2}, {burst, 5}, {burst, 2}}
	var src strings.Reader
	reads, allowed := 0, 0
	events, err := readAll(readerFunc(func(p []byte) (int, error) {
		if src.Len() == 0 {
			if len(p) > 4<<10 || reads > allowed {
				t.Errorf("with %d arrivals left: waits in %d bytes, after %d reads", len(arrivals), len(p), reads)
			}
			if len(arrivals) > 0 {
				src.Reset(arrivals[0].text)
				reads, allowed, arrivals = 0, arrivals[0].mostReads, arrivals[1:]
			}
		}
		reads++
		return src.Read(p)
	}), 1<<20)
	if len(events) != 754 || !errors.Is(err, io.EOF) {
		t.Errorf("got %d events, %v", len(events), err)
	}
}

func TestAReaderWhoseSourceHasNothingHoldsOnlyAnUnfinishedEvent(t *testing.T) {
	var src strings.Reader
	r, held := sse.NewReader(readerFunc(func(p []byte) (int, error) {
		if src.Len() == 0 {
			return 0, syscall.EAGAIN
		}
		return src.Read(p)
	}), 1<<20), 0
	r.Resizing = func(size int) error { held = size; return nil }
	burst := strings.Repeat("data: "+strings.Repeat("x", 300)+"\n\n", 500)
	for _, arrival := range []struct {
		text             string
		events, mostHeld int
	}{{"", 0, 0}, {burst, 500, 0}, {burst + "data: un", 500, 4 << 10}, {strings.Repeat("x", 100_000), 0, 128 << 10}, {"\n\n", 1, 0}} {
		src.Reset(arrival.text)
		events := 0
		_, err := r.Next()
		for ; err == nil; _, err = r.Next() {
			events++
		}
		if !errors.Is(err, syscall.EAGAIN) || events != arrival.events || held > arrival.mostHeld {
			t.Errorf("after %d bytes: %d events, %v, and it holds %d bytes", len(arrival.text), events, err, held)
		}
	}
}
