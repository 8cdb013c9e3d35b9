package h2_test

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/h2"
)

// The rest of this package is tested through the gateway's server, and through the calls to upstreams.
func TestAServerThatStopsAnsweringIsGivenUp(t *testing.T) {
	near, far := net.Pipe()
	pings := make(chan int, 1)
	go func() {
		_, _ = io.CopyN(io.Discard, far, int64(len(http2.ClientPreface)))
		f, count := http2.NewFramer(far, far), 0
		for err := f.WriteSettings(); err == nil; {
			var frame http2.Frame
			if frame, err = f.ReadFrame(); err == nil && frame.Header().Type == http2.FramePing {
				if count++; count == 1 {
					err = f.WritePing(true, [8]byte{})
				}
			}
		}
		pings <- count
	}()
	limits := h2.Limits{Streams: 1, Header: 1 << 10, First: time.Minute, Idle: time.Minute, Write: time.Minute}
	conn := testkit.Must(h2.Connect(t.Context(), near, limits, 200*time.Millisecond))
	conn.Reserve(0)
	stream := testkit.Must(conn.Open([]h2.Field{{Name: ":method", Value: "GET"}}, nil, false))
	stream.SetDeadline(time.Now().Add(20 * time.Second))
	if _, err := stream.Header(); !strings.Contains(err.Error(), "PING") || <-pings != 2 {
		t.Errorf("got %v", err)
	}
	if _, usable := conn.Reserve(0); usable {
		t.Error("it would take another call")
	}
}
