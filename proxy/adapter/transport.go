package adapter

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"time"
)

func newTransport(config Config, gateway *url.URL) *http.Transport {
	dial := newDial(config, gateway)
	connect := func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, _, err := dial(ctx)
		return conn, err
	}
	return &http.Transport{
		DialContext:         connect,
		DialTLSContext:      connect,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     time.Minute, // before the gateway's two
		ReadBufferSize:      16 << 10,
	}
}
