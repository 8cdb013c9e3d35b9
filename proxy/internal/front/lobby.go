package front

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
	// Copies is what each byte beyond the ordinary counts for.
	Copies = 4
	// Each header field beyond the ordinary counts for its place in two tables.
	fieldMemory, ordinaryFields = 256, 32
)

// FieldMemory returns what a header of so many fields is charged for their number.
func FieldMemory(fields int) int { return max(fields-ordinaryFields, 0) * fieldMemory }

// Sit has the lobby pay for the connection, with so many bytes besides those of TLS, until a call does.
func (c *Conn) Sit(bytes int) {
	if c.server.options.Secure != nil {
		bytes += tlsMemory + Copies*max(int(c.received.Load())-ordinaryTLS, 0)
	}
	c.Visitor.Sit(bytes)
}

// Settle says that what has been received so far has been dealt with.
func (c *Conn) Settle() { c.received.Store(0) }

// A metered lies below TLS, which collects up to 256 KiB of an unfinished handshake message, at any time.
type metered struct {
	net.Conn
	received *atomic.Int64
	grow     func(bytes int)
}

func (m metered) Read(p []byte) (int, error) {
	n, err := m.Conn.Read(p)
	if beyond := min(n, int(m.received.Add(int64(n)))-ordinaryTLS); beyond > 0 {
		m.grow(Copies * beyond)
	}
	return n, err
}
