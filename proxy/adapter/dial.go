package adapter

import (
	"context"
	"net"
	"net/url"

	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

// TLCPConfig is to TLCP what tls.Config is to TLS. A client sets RootCAs and, if the server asks for
// them, Sign and Encrypt. ServerName, CipherSuites and Dialect may be left out.
type TLCPConfig = tlcp.Config

// A TLCPCertificate is a Chain of SM2 certificates, the leaf first, and its Key: an *sm2.PrivateKey, or one from hsmpool.
type TLCPCertificate = tlcp.Certificate

// A dial opens a connection to the gateway that is ready for HTTP.
type dial func(context.Context) (net.Conn, secure.State, error)

// newDial offers alpn wherever the handshake is the adapter's own.
func newDial(config Config, gateway *url.URL, alpn ...string) dial {
	if config.Tunnel != "" {
		gateway = &url.URL{Scheme: "http", Host: config.Tunnel}
	}
	return secure.Client{TLS: config.TLS, TLCP: config.TLCP}.WayTo(gateway, alpn...).Dial
}
