package config

import (
	"crypto/tls"
	"crypto/x509"

	"github.com/qifeng-gateway/qifeng/internal/textfile"
)

type tlsEntry struct {
	// CA replaces the system's roots.
	CA string `yaml:"ca"`
	// Certificate and PrivateKey are ours, for a server that asks.
	Certificate string `yaml:"certificate"`
	PrivateKey  string `yaml:"private_key"`
	ServerName  string `yaml:"server_name"`
}

func (d *document) clientTLS(key string, entry *tlsEntry) *tls.Config {
	config := &tls.Config{ServerName: entry.ServerName}
	if entry.CA != "" {
		config.RootCAs = x509.NewCertPool()
		if text, err := textfile.Read(d.resolve(entry.CA)); d.check(key+".ca", err) {
			d.require(config.RootCAs.AppendCertsFromPEM([]byte(text)), key+".ca", "holds no PEM certificate")
		}
	}
	if d.require((entry.Certificate == "") == (entry.PrivateKey == ""), key, "needs both certificate and private_key, or neither") && entry.Certificate != "" {
		certificate, certificateErr := textfile.Read(d.resolve(entry.Certificate))
		private, privateErr := textfile.Read(d.resolve(entry.PrivateKey))
		if d.check(key+".certificate", certificateErr) && d.checkKeyFile(key+".private_key", entry.PrivateKey, privateErr) {
			pair, err := tls.X509KeyPair([]byte(certificate), []byte(private))
			d.check(key+".certificate", err)
			config.Certificates = []tls.Certificate{pair}
		}
	}
	return config
}
