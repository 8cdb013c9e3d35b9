package adapter

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/partner/multiplex"
)

// pulse is how long an HTTP/2 connection may be silent, and then how long the gateway has to show that it is there.
const pulse = 15 * time.Second

func newTransport(config Config, gateway *url.URL) http.RoundTripper {
	dial := newDial(config, gateway, multiplex.Offer...)
	return multiplex.New(func(ctx context.Context) (net.Conn, string, error) {
		conn, state, err := dial(ctx)
		return conn, state.ALPN, err
	}, pulse)
}
