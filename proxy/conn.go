package proxy

import (
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/watch"
)

const (
	writePiece  = 256 << 10 // what a client must take within the write timeout
	lingerTime  = time.Second
	lingerBytes = 16 << 20
)

type clientListener struct {
	net.Listener
	writeTimeout time.Duration
}

func (l clientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &clientConn{Conn: watch.Conn{Conn: conn}, writeTimeout: l.writeTimeout}, nil
}

// A clientConn adds what fasthttp lacks: news of the client's leaving, a
// deadline for each write, and a close that does not destroy a refusal.
type clientConn struct {
	watch.Conn
	writeTimeout time.Duration
	refused      atomic.Bool
}

func (c *clientConn) Write(p []byte) (written int, err error) {
	for piece := range slices.Chunk(p, writePiece) {
		_ = c.SetWriteDeadline(time.Now().Add(c.writeTimeout)) // on a closed connection the write fails too
		n, err := c.Conn.Write(piece)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// Close lets a refused client finish sending. Closing on unread bytes resets
// the connection, and the client might never see why.
func (c *clientConn) Close() error {
	raw := c.Conn.Conn
	if half, ok := raw.(interface{ CloseWrite() error }); ok && c.refused.Swap(false) && half.CloseWrite() == nil {
		_ = raw.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = io.CopyN(io.Discard, raw, lingerBytes)
	}
	return raw.Close()
}
