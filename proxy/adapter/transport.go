package adapter

import (
	"context"
	"net"
	"net/http"
	"time"
)

func newTransport(config Config) *http.Transport {
	transport := &http.Transport{
		TLSClientConfig:     config.TLS,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     time.Minute, // before the gateway's two
		ReadBufferSize:      16 << 10,
	}
	if config.Tunnel != "" {
		dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, config.Tunnel)
		}
		transport.DialContext, transport.DialTLSContext = dial, dial // the handshake is the tunnel's
	}
	return transport
}
