package mcpcodec

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/transport/sock"
)

// A polled reader whose buffer is full asks for no bytes, to hear whether there are more.
func TestAFeedEndsOnlyAfterItsLastByte(t *testing.T) {
	for size := 1; size < 1<<18; size += 1 + size/7 {
		last, ready := strings.Repeat("x", size), false
		f := newFeed(t.Context(), time.Now().Add(time.Hour))
		f.ready = func() bool { return ready }
		f.next = func(dst []byte) ([]byte, error) { return appendEvent(dst, []byte(last)), io.EOF }
		f.Poll(sock.NewBell())
		events := sse.NewReader(f, size)
		_, _ = events.Next()
		ready = true
		if event, err := events.Next(); string(event.Data) != last {
			t.Fatalf("%d bytes: got %d, %v", size, len(event.Data), err)
		}
		if _, err := events.Next(); !errors.Is(err, io.EOF) {
			t.Fatalf("%d bytes: got %v after them", size, err)
		}
		f.Close()
	}
}
