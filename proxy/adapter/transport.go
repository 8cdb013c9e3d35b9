package adapter

import (
	"context"
	"net"
	"net/http"
	"time"
)

// connectTimeout is needed besides MaxSilence, since net/http goes on dialling for a request that has ended.
const connectTimeout = 10 * time.Second

func newTransport(config Config) *http.Transport {
	dialer := &net.Dialer{Timeout: connectTimeout}
	transport := &http.Transport{
		DialContext:         dialer.DialContext,
		TLSClientConfig:     config.TLS,
		TLSHandshakeTimeout: connectTimeout,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     time.Minute, // before the gateway's two
		ReadBufferSize:      16 << 10,
	}
	if config.Tunnel != "" {
		dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, network, config.Tunnel)
		}
		transport.DialContext, transport.DialTLSContext = dial, dial // the handshake is the tunnel's
	}
	return transport
}
