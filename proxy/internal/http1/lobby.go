package http1

import (
	"net"
	"sync/atomic"
)

// What a connection without a call is charged.
const (
	// seatMemory is for its goroutine, a small reader, and an ordinary header in its parsed forms.
	seatMemory = 32 << 10
	// tlsMemory is for its keys, a record, and a handshake of the ordinary size.
	tlsMemory, ordinaryTLS = 32 << 10, 8 << 10
	// Each byte beyond the ordinary counts for its copies, and each header field for its place in two tables.
	copies                      = 4
	fieldMemory, ordinaryFields = 256, 32
)

// sit has the lobby pay for the connection, until a call does.
func (c *Conn) sit() {
	if c.server.options.Secure == nil {
		c.Visitor.Sit(seatMemory)
		return
	}
	c.received.Store(0)
	c.Visitor.Sit(seatMemory + tlsMemory)
}

// A metered lies below TLS, which collects up to 256 KiB of an unfinished handshake message, at any time.
type metered struct {
	net.Conn
	received *atomic.Int64
	grow     func(bytes int)
}

func (m metered) Read(p []byte) (int, error) {
	n, err := m.Conn.Read(p)
	if beyond := min(n, int(m.received.Add(int64(n)))-ordinaryTLS); beyond > 0 {
		m.grow(copies * beyond)
	}
	return n, err
}
