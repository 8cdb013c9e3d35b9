package adapter

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
)

// connectTimeout is needed besides MaxSilence, since net/http goes on dialling for a request that has ended.
const connectTimeout = 10 * time.Second

// A dial opens a connection to the gateway that is ready for HTTP.
type dial func(context.Context) (net.Conn, secure.State, error)

// newDial offers alpn wherever the handshake is the adapter's own.
func newDial(config Config, gateway *url.URL, alpn ...string) dial {
	address := cmp.Or(config.Tunnel, net.JoinHostPort(gateway.Hostname(), cmp.Or(gateway.Port(), gateway.Scheme)))
	dialer := secure.Client{TLS: config.TLS}.Dialer(gateway.Hostname(), alpn...)
	return func(ctx context.Context) (net.Conn, secure.State, error) {
		ctx, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil || gateway.Scheme != "https" || config.Tunnel != "" {
			return conn, secure.State{}, err
		}
		return dialer.Handshake(ctx, conn)
	}
}
