package secure

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"time"
)

// connectTimeout is needed besides a request's own, since net/http goes on dialling for a request that has ended.
const connectTimeout = 10 * time.Second

// A Way leads from a partner's machine to a server, through the proxy in HTTPS_PROXY where that applies.
type Way struct {
	address string
	dialer  *Dialer // nil for plain HTTP, which takes no proxy
}

// WayTo returns the Way to an http or https server, to which it offers alpn.
func (c Client) WayTo(server *url.URL, alpn ...string) Way {
	w := Way{address: Address(server)}
	if server.Scheme == "https" {
		w.dialer = c.Dialer(server.Hostname(), alpn...)
	}
	return w
}

// Address returns a server's host and port.
func Address(server *url.URL) string {
	return net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), map[string]string{"http": "80", "https": "443"}[server.Scheme]))
}

// Dial returns a connection that is ready for HTTP.
func (w Way) Dial(ctx context.Context) (net.Conn, State, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if w.dialer == nil {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", w.address)
		return conn, State{}, err
	}
	conn, err := dialByProxy(ctx, w.address)
	if err != nil {
		return nil, State{}, err
	}
	return w.dialer.Handshake(ctx, conn)
}

// DialContext is Dial for an http.Transport, as both its DialContext and its DialTLSContext.
func (w Way) DialContext(ctx context.Context, _, _ string) (net.Conn, error) {
	conn, _, err := w.Dial(ctx)
	return conn, err
}
