package devsetup

import (
	"errors"
	"net"
	"path/filepath"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// writeCertificates writes the files that channel.tmpl names. Each protocol has a CA of its own, for both sides.
func (o Options) writeCertificates(dir string) (err error) {
	if !o.Secured() {
		return nil
	}
	in := func(name string) string { return filepath.Join(dir, name) }
	host, _, _ := net.SplitHostPort(o.Listen)
	var certificates, keys, crls []byte
	trust := func(ca *devca.CA, name string) error {
		certificates, keys, crls = append(certificates, ca.PEM()...), append(keys, ca.KeyPEM()...), append(crls, ca.CRL(ca.Certificate.NotAfter)...)
		return textfile.Create(in(name), ca.PEM(), 0o644)
	}
	if o.TLS {
		ca := devca.New("Qifeng test CA")
		err = errors.Join(trust(ca, "bank/tls-ca.pem"), ca.Server(host, "localhost").Write(in("bank/tls")), ca.Client(AppID).Write(in("partner/tls")))
	}
	if o.TLCP {
		ca := devca.NewSM2("Qifeng test SM2 CA")
		err = errors.Join(err, trust(ca, "bank/tlcp-ca.pem"), ca.ServerPair(host, "localhost").Write(in("bank/tlcp")), ca.ClientPair(AppID).Write(in("partner/tlcp")))
	}
	return errors.Join(err, textfile.Create(in("bank/clients-ca.pem"), certificates, 0o644),
		textfile.Create(in("bank/clients-ca.key.pem"), keys, 0o600), textfile.Create(in("bank/clients.crl"), crls, 0o644))
}
