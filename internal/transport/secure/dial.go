package secure

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"

	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

// A Client is what a dialler shows and trusts. The zero value is TLS with the system's roots.
type Client struct {
	TLS *tls.Config
	// TLCP, if set, is spoken in place of TLS, to which there is no falling back.
	TLCP *tlcp.Config
}

// A Dialer makes the handshakes with one server.
type Dialer struct{ client Client }

// Dialer returns the Dialer for a host, to which it offers alpn.
func (c Client) Dialer(host string, alpn ...string) *Dialer {
	if c.TLCP != nil {
		config := *c.TLCP
		config.ServerName, config.NextProtos = cmp.Or(config.ServerName, host), alpn
		return &Dialer{Client{TLCP: &config}}
	}
	config := cmp.Or(c.TLS, &tls.Config{}).Clone()
	config.ServerName, config.NextProtos = cmp.Or(config.ServerName, host), alpn
	return &Dialer{Client{TLS: config}}
}

// Resuming has d resume its last session where the protocol can, for connections that are soon closed.
func (d *Dialer) Resuming() *Dialer {
	if d.client.TLS != nil {
		d.client.TLS.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	}
	return d
}

// A TLCPError is why a client's TLCP handshake failed. No request was sent.
type TLCPError struct{ error }

func (e TLCPError) Unwrap() error { return e.error }

// Handshake makes the client's handshake, and closes conn if it fails.
func (d *Dialer) Handshake(ctx context.Context, conn net.Conn) (net.Conn, State, error) {
	if d.client.TLCP != nil {
		secured := tlcp.Client(conn, d.client.TLCP)
		if err := secured.HandshakeContext(ctx); err != nil {
			_ = conn.Close()
			return nil, State{}, TLCPError{err}
		}
		return secured, tlcpState(secured.ConnectionState()), nil
	}
	secured := tls.Client(conn, d.client.TLS)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, State{}, err
	}
	return secured, tlsState(secured.ConnectionState()), nil
}
