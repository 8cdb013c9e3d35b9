package testkit

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// ServeFrames runs an HTTP/2 server without TLS, which counts each request and leaves it to meet. An error closes the connection.
func ServeFrames(t testing.TB, meet func(f *http2.Framer, stream uint32) error) (address string, requests *atomic.Int64) {
	listener, requests := Must(net.Listen("tcp", "127.0.0.1:0")), new(atomic.Int64)
	t.Cleanup(func() { _ = listener.Close() })
	serve := func(conn net.Conn) {
		defer func() { _ = conn.Close() }()
		_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
		f := http2.NewFramer(conn, conn)
		for err := f.WriteSettings(); err == nil; {
			var frame http2.Frame
			if frame, err = f.ReadFrame(); err == nil && frame.Header().Type == http2.FrameHeaders {
				requests.Add(1)
				err = meet(f, frame.Header().StreamID)
			}
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	return listener.Addr().String(), requests
}

// WriteStatus writes a response's header, which ends the stream unless it is an interim one.
func WriteStatus(f *http2.Framer, stream uint32, status string) error {
	var block bytes.Buffer
	_ = hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: ":status", Value: status})
	return f.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: status[0] != '1'})
}

// SendAwayOnce meets the first request as a server does that has just stopped, and the others as its successor.
func SendAwayOnce() func(*http2.Framer, uint32) error {
	var restarted atomic.Bool
	return func(f *http2.Framer, stream uint32) error {
		if restarted.Swap(true) {
			return WriteStatus(f, stream, "200")
		}
		return f.WriteGoAway(0, http2.ErrCodeNo, nil)
	}
}
