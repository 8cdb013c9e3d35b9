package proxy

import (
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/channel"
	"github.com/qifeng-gateway/qifeng/internal/watch"
)

const (
	writePiece  = 256 << 10 // what a client must take within the write timeout
	lingerTime  = time.Second
	lingerBytes = 16 << 20
)

const notTLSAnswer = "HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\nThis port speaks TLS: use https.\n"

var errNoHandshake = errors.New("the TLS handshake has not been made")

type clientListener struct {
	net.Listener
	tls          *tls.Config // nil for plain HTTP
	writeTimeout time.Duration
	log          *slog.Logger
}

func (g *gateway) clients(listener net.Listener) net.Listener {
	return &clientListener{listener, g.channel.TLS(), g.limits.WriteTimeout.Duration, g.log}
}

func (l *clientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &clientConn{Conn: watch.Conn{Conn: conn}, listener: l}
	if l.tls != nil {
		c.unshaken = tls.Server(conn, l.tls)
		c.Conn.Conn = c.unshaken
	}
	return c, nil
}

// A clientConn adds what fasthttp lacks: news of the client's leaving, a
// deadline for each write, and a close that does not destroy a refusal.
// The watch lies above TLS, where a closing alert is not mistaken for data.
type clientConn struct {
	watch.Conn
	listener    *clientListener
	unshaken    *tls.Conn // nil once the handshake is made, or without TLS
	certificate []byte    // of the other end
	refused     atomic.Bool
}

// Read makes the handshake first, within the time that a request has.
func (c *clientConn) Read(p []byte) (int, error) {
	if c.unshaken != nil && !c.handshake() {
		return 0, io.EOF
	}
	return c.Conn.Read(p)
}

func (c *clientConn) handshake() bool {
	_ = c.SetWriteDeadline(time.Now().Add(c.listener.writeTimeout))
	err := c.unshaken.Handshake()
	if err == nil {
		c.certificate, c.unshaken = channel.Leaf(c.unshaken.ConnectionState()), nil
		return true
	}
	if errors.Is(err, io.EOF) { // a load balancer's probe
		return false
	}
	c.listener.log.Info("the TLS handshake failed", "client", c.RemoteAddr(), "error", err)
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		_, _ = io.WriteString(plain.Conn, notTLSAnswer)
	}
	linger(c.unshaken.NetConn()) // under TLS 1.3 the client is sending its request by now
	return false
}

func (c *clientConn) Write(p []byte) (written int, err error) {
	if c.unshaken != nil { // fasthttp turns away a surplus connection in its accept loop, which must not wait
		return 0, errNoHandshake
	}
	for piece := range slices.Chunk(p, writePiece) {
		_ = c.SetWriteDeadline(time.Now().Add(c.listener.writeTimeout)) // on a closed connection the write fails too
		n, err := c.Conn.Write(piece)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (c *clientConn) Close() error {
	if c.refused.Swap(false) {
		linger(c.Conn.Conn)
	}
	return c.Conn.Close()
}

// linger lets a refused client finish sending. Closing on unread bytes resets
// the connection, and the client might never see why.
func linger(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_ = conn.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = io.CopyN(io.Discard, conn, lingerBytes)
	}
}
