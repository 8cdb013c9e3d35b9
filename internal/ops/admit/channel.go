package admit

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/child"
	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/freeport"
	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
)

const channelConfig, channelAudit = "gateway-tlcp.yaml", "audit-tlcp"

// A channel is the gateway of the cases over TLCP. Nothing stands before it, and it has a store and an audit log of its own.
type channel struct {
	*child.Process
	ca, tlsCA *devca.CA
}

// configureChannel also gives each app of those cases its certificates.
func (s *stage) configureChannel(settings map[string]any, trials []*trial) error {
	var apps []map[string]any
	s.channel = channel{s.Gateway(channelConfig, freeport.Address()), devca.NewSM2("Admission SM2 CA"), devca.New("Admission TLS CA")}
	ca, tlsCA := s.channel.ca, s.channel.tlsCA
	err := errors.Join(ca.ServerPair("127.0.0.1").Write(s.Path("bank/tlcp")), tlsCA.Server("127.0.0.1").Write(s.Path("bank/tls")),
		os.WriteFile(s.Path("bank/clients-ca.pem"), slices.Concat(ca.PEM(), tlsCA.PEM()), 0o644), s.revokeCertificates())
	for _, t := range trials {
		if t.overTLCP {
			apps, t.pair = append(apps, map[string]any{"App": t.app}), ca.ClientPair(t.app)
		}
	}
	settings["Listen"], settings["Cases"] = s.channel.Address, apps
	text, renderErr := render(channelConfig+".tmpl", settings)
	return errors.Join(err, renderErr, os.WriteFile(s.Path(channelConfig), text, 0o600), os.Mkdir(s.Path(channelAudit), 0o700))
}

// revokeCertificates publishes both CAs' lists, with these on the SM2 one.
func (s *stage) revokeCertificates(revoked ...*devca.Identity) error {
	next := time.Now().Add(24 * time.Hour)
	return durable.Replace(s.Path("bank/clients.crl"), 0o644, durable.Bytes(slices.Concat(s.channel.ca.CRL(next, revoked...), s.channel.tlsCA.CRL(next))))
}

// showing is a TLCP client with a pair.
func (t *trial) showing(pair devca.Pair) secure.Client {
	return secure.Client{TLCP: t.channel.ca.TLCP(pair)}
}

// over sends a call to the channel's gateway. If onWire is not nil, it stands for someone between the two.
func (c call) over(t *trial, client secure.Client, onWire func(net.Conn) net.Conn) call {
	c.origin = "https://" + t.channel.Address
	c.transport = &http.Transport{DisableCompression: true, DisableKeepAlives: true, DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		} else if onWire != nil {
			conn = onWire(conn)
		}
		conn, _, err = client.Dialer("127.0.0.1").Handshake(ctx, conn)
		return conn, err
	}}
	return c
}

// A splice sees each write to a connection, and may change it.
type splice struct {
	net.Conn
	see func(written []byte)
}

func spliced(see func([]byte)) func(net.Conn) net.Conn {
	return func(conn net.Conn) net.Conn { return splice{conn, see} }
}

func (s splice) Write(p []byte) (int, error) {
	p = slices.Clone(p)
	s.see(p)
	return s.Conn.Write(p)
}
