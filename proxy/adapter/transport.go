package adapter

import (
	"context"
	"crypto"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/partner/multiplex"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

// pulse is how long an HTTP/2 connection may be silent, and then how long the gateway has to show that it is there.
const pulse = 15 * time.Second

func newTransport(config Config, gateway *url.URL) http.RoundTripper {
	if config.Tunnel != "" {
		gateway = &url.URL{Scheme: "http", Host: config.Tunnel}
	}
	way := secure.Client{TLS: config.TLS, TLCP: config.TLCP.forHandshakes()}.WayTo(gateway, multiplex.Offer...)
	return multiplex.New(func(ctx context.Context) (net.Conn, string, error) {
		conn, state, err := way.Dial(ctx)
		return conn, state.ALPN, err
	}, pulse)
}

// TLCPConfig is to a client of TLCP what tls.Config is to one of TLS.
type TLCPConfig struct {
	// RootCAs are those that the server's certificates must lead to.
	RootCAs *smx509.CertPool
	// ServerName is the host in the server's URL by default.
	ServerName string
	// Sign and Encrypt are for a server that asks for certificates.
	Sign, Encrypt TLCPCertificate
	// CipherSuites are numbered as in GB/T 38636-2020, in order of preference. The default is the two GCM suites.
	CipherSuites []uint16

	// These are for servers that read the standard otherwise than Tongsuo does. SignTranscript signs the handshake's
	// messages and not their SM3, PrefixECDHE puts a length before the ECDHE parameters, OneCertificate leaves out
	// the encryption certificate under the ECC suites, and NoExtensions sends neither the server's name nor ALPN.
	SignTranscript, PrefixECDHE, OneCertificate, NoExtensions bool
}

// A TLCPCertificate is one of a client's two.
type TLCPCertificate struct {
	// Chain has SM2 certificates, the leaf first.
	Chain []*smx509.Certificate
	// Key is an *sm2.PrivateKey, or one from hsmpool.
	Key crypto.PrivateKey
}

// forHandshakes returns nil for nil.
func (c *TLCPConfig) forHandshakes() *tlcp.Config {
	if c == nil {
		return nil
	}
	config := &tlcp.Config{
		RootCAs: c.RootCAs, ServerName: c.ServerName, Sign: tlcp.Certificate(c.Sign), Encrypt: tlcp.Certificate(c.Encrypt),
		Dialect: tlcp.Dialect{SignTranscript: c.SignTranscript, PrefixECDHE: c.PrefixECDHE, OneCertificate: c.OneCertificate, NoExtensions: c.NoExtensions},
	}
	for _, suite := range c.CipherSuites {
		config.CipherSuites = append(config.CipherSuites, tlcp.Suite(suite))
	}
	return config
}
