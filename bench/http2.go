package bench

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/partner/multiplex"
	"github.com/qifeng-gateway/qifeng/internal/transport/h2"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
)

// share returns an adapter's transport. It fails without HTTP/2, or the wrong thing would be measured.
func share(address string, dialer *secure.Dialer) http.RoundTripper {
	return multiplex.New(func(ctx context.Context) (net.Conn, string, error) {
		ctx, cancel := context.WithTimeout(ctx, stallLimit)
		defer cancel()
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, "", err
		}
		secured, state, err := dialer.Handshake(ctx, conn)
		if err == nil && state.ALPN != h2.Protocol {
			err = errors.Join(errors.New("the relay does not agree on HTTP/2"), secured.Close())
		}
		return secured, state.ALPN, err
	}, time.Minute)
}

func (c *client) exchangeShared(r request) (*http.Response, error) {
	sent, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(r.wire)))
	if err != nil {
		return nil, err
	}
	sent.RequestURI, sent.URL.Scheme, sent.URL.Host, sent.Body = "", "https", sent.Host, io.NopCloser(sent.Body)
	response, err := c.partner.shared.RoundTrip(sent.WithContext(c.ctx))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errCut, err)
	}
	return response, nil
}
