package secure

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
)

// A Client is what a dialler shows and trusts. The zero value is TLS with the system's roots.
type Client struct {
	TLS *tls.Config
}

// A Dialer makes the handshakes with one server.
type Dialer struct {
	tls *tls.Config
}

// Dialer returns the Dialer for a host, to which it offers alpn.
func (c Client) Dialer(host string, alpn ...string) *Dialer {
	config := cmp.Or(c.TLS, &tls.Config{}).Clone()
	config.ServerName, config.NextProtos = cmp.Or(config.ServerName, host), alpn
	return &Dialer{tls: config}
}

// Resuming has d resume its last session where the protocol can, for connections that are soon closed.
func (d *Dialer) Resuming() *Dialer {
	d.tls.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	return d
}

// Handshake makes the client's handshake, and closes conn if it fails.
func (d *Dialer) Handshake(ctx context.Context, conn net.Conn) (net.Conn, State, error) {
	secured := tls.Client(conn, d.tls)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, State{}, err
	}
	return secured, tlsState(secured.ConnectionState()), nil
}
