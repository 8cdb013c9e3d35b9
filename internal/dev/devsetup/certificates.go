package devsetup

import (
	"errors"
	"net"
	"path/filepath"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// writeCertificates writes the files that channel.tmpl names.
func (o Options) writeCertificates(dir string) error {
	if !o.Secured() {
		return nil
	}
	in := func(name string) string { return filepath.Join(dir, name) }
	host, _, _ := net.SplitHostPort(o.Listen)
	ca := devca.New("Qifeng test CA")
	return errors.Join(ca.Write(in("bank/clients-ca")), ca.Server(host, "localhost").Write(in("bank/tls")), ca.Client(AppID).Write(in("partner/tls")),
		textfile.Create(in("bank/tls-ca.pem"), ca.PEM(), 0o644), textfile.Create(in("bank/clients.crl"), ca.CRL(ca.Certificate.NotAfter), 0o644))
}
