package devsetup

import (
	"cmp"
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
	clients := map[string]string{"partner": AppID}
	if o.Has("artifacts") {
		clients["terminal"] = "demo-terminal"
	}
	if o.TLS {
		ca := devca.New("Qifeng test CA")
		err = errors.Join(trust(ca, "bank/tls-ca.pem"), ca.Server(host, "localhost").Write(in("bank/tls")))
		for folder, app := range clients {
			err = errors.Join(err, ca.Client(app).Write(in(folder+"/tls")))
		}
	}
	if o.TLCP {
		ca := devca.NewSM2("Qifeng test SM2 CA")
		err = errors.Join(err, trust(ca, "bank/tlcp-ca.pem"), ca.ServerPair(host, "localhost").Write(in("bank/tlcp")))
		for folder, app := range clients {
			err = errors.Join(err, ca.ClientPair(app).Write(in(folder+"/tlcp")))
		}
	}
	return errors.Join(err, textfile.Create(in("bank/clients-ca.pem"), certificates, 0o644),
		textfile.Create(in("bank/clients-ca.key.pem"), keys, 0o600), textfile.Create(in("bank/clients.crl"), crls, 0o644))
}

// Holder is the folder of the client's certificates.
func (v values) Holder() string { return cmp.Or(v.holder, "partner") }

// Terminal returns the values for the terminal's files.
func (v values) Terminal() any {
	v.holder = "terminal"
	return v
}
