package secure

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/proxy"
)

// ErrProxy is wrapped by each failure to get through the proxy. None quotes its password.
var ErrProxy = errors.New("the proxy in HTTPS_PROXY")

const maxProxyAnswer = 64 << 10

// dialByProxy dials directly if the environment names no proxy, or the address is on loopback or in NO_PROXY.
func dialByProxy(ctx context.Context, address string) (conn net.Conn, err error) {
	via, err := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: "https", Host: address}})
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w is not a URL", ErrProxy)
	case via == nil:
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	case strings.Contains(via.Path+via.RawQuery+via.Fragment, "@"): // the host is then a part of the credentials
		return nil, fmt.Errorf("%w has a user or password that is not percent-encoded", ErrProxy)
	case via.Scheme == "http" || via.Scheme == "https":
		conn, err = connect(ctx, via, address)
	default:
		var socks proxy.Dialer
		if socks, err = proxy.FromURL(via, proxy.Direct); err == nil {
			conn, err = socks.(proxy.ContextDialer).DialContext(ctx, "tcp", address)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w, %s: %w", ErrProxy, via.Host, err)
	}
	return conn, nil
}

// connect is needed because net/http, after its own CONNECT, makes only a TLS handshake.
func connect(ctx context.Context, via *url.URL, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", Address(via))
	if err == nil && via.Scheme == "https" {
		conn, _, err = Client{}.Dialer(via.Hostname()).Handshake(ctx, conn)
	}
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err = askForTunnel(conn, via.User, address); !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func askForTunnel(conn net.Conn, user *url.Userinfo, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if password, _ := user.Password(); user != nil {
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// Nothing of the server's is read ahead, since it waits for our hello.
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxProxyAnswer)), request) //nolint:bodyclose // its body is the tunnel
	if err != nil {
		return fmt.Errorf("it gave no HTTP answer: %w", err)
	} else if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d %s when asked for %s", response.StatusCode, http.StatusText(response.StatusCode), address)
	}
	return nil
}
