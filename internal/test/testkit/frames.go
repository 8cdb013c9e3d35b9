package testkit

import (
	"io"
	"net"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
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
