package oauth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

const (
	maxAnswer      = 1 << 20
	maxConnections = 64
)

var errStatus = errors.New("status")

// A server is the way to an issuer.
type server struct {
	transport *http.Transport // used bare, so that no redirect is followed
	timeout   time.Duration
}

func newServer(options Options) *server {
	return &server{timeout: options.Timeout, transport: &http.Transport{
		DialContext:     (&net.Dialer{Timeout: options.Timeout}).DialContext,
		TLSClientConfig: options.TLS, TLSHandshakeTimeout: options.Timeout, MaxResponseHeaderBytes: 64 << 10,
		MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: maxConnections, IdleConnTimeout: time.Minute,
	}}
}

func (s *server) get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	return s.do(ctx, request)
}

// do returns the body of a 200. Its errors quote no body, which could repeat a token.
func (s *server) do(ctx context.Context, request *http.Request) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeout, fmt.Errorf("no answer in %s", s.timeout))
	defer cancel()
	response, err := s.transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%w %d", errStatus, response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
	if len(body) > maxAnswer {
		return nil, errors.New("the answer is over 1 MiB")
	}
	return body, err
}
