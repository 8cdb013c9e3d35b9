package config

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"

	"github.com/emmansun/gmsm/sm2"
	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

const noSM2 = "is an SM2 certificate, which TLS here cannot use; it goes under tlcp"

type tlsEntry struct {
	// CA replaces the system's roots.
	CA string `yaml:"ca"`
	// Certificate and PrivateKey are ours, for a server that asks.
	Certificate string `yaml:"certificate"`
	PrivateKey  string `yaml:"private_key"`
	ServerName  string `yaml:"server_name"`
}

type keyPairEntry struct {
	Certificate string `yaml:"certificate"`
	PrivateKey  string `yaml:"private_key"`
}

// clientTLS returns nil without an entry.
func (d *document) clientTLS(key string, entry *tlsEntry) *tls.Config {
	if entry == nil {
		return nil
	}
	config := &tls.Config{ServerName: entry.ServerName}
	if entry.CA != "" {
		config.RootCAs = d.roots(key+".ca", entry.CA)
	}
	if d.require((entry.Certificate == "") == (entry.PrivateKey == ""), key, "needs both certificate and private_key, or neither") && entry.Certificate != "" {
		config.Certificates = []tls.Certificate{*d.keyPair(key, keyPairEntry{entry.Certificate, entry.PrivateKey})}
	}
	return config
}

// serverTLS checks where a section listens. It returns nil for plain HTTP.
func (d *document) serverTLS(key, address string, pair *keyPairEntry, dev bool) *tls.Config {
	if dev {
		d.check(key+".listen", CheckLoopback(address))
	} else if d.check(key+".listen", CheckAddress(address)) {
		d.require(pair != nil || CheckLoopback(address) == nil, key+".listen", "needs %s.tls, unless it is on loopback", key)
	}
	if pair == nil {
		return nil
	}
	return &tls.Config{Certificates: []tls.Certificate{*d.keyPair(key+".tls", *pair)}}
}

func (d *document) roots(key, path string) *x509.CertPool {
	pool := x509.NewCertPool()
	if text, err := textfile.ReadPEM(d.resolve(path)); d.check(key, err) && !pool.AppendCertsFromPEM(text) {
		if smx509.NewCertPool().AppendCertsFromPEM(text) {
			d.failf(key, noSM2)
		} else {
			d.failf(key, "holds no PEM certificate")
		}
	}
	return pool
}

// keyPair returns an empty pair after noting a problem.
func (d *document) keyPair(key string, entry keyPairEntry) *tls.Certificate {
	var pair tls.Certificate
	if !d.require(entry.Certificate != "" && entry.PrivateKey != "", key, "needs both certificate and private_key") {
		return &pair
	}
	certificate, certificateErr := textfile.ReadPEM(d.resolve(entry.Certificate))
	private, privateErr := textfile.ReadPEM(d.resolve(entry.PrivateKey))
	d.check(key+".certificate", certificateErr)
	if !d.checkKeyFile(key+".private_key", entry.PrivateKey, privateErr) || certificateErr != nil {
		return &pair
	}
	pair, err := tls.X509KeyPair(certificate, private)
	switch leaf, _ := smx509.ParseCertificatePEM(certificate); {
	case err == nil:
		d.expiries.note("certificate", key, pair.Leaf.NotAfter)
	case leaf != nil && sm2.IsSM2PublicKey(leaf.PublicKey):
		d.failf(key+".certificate", noSM2)
	case bytes.Contains(private, []byte("ENCRYPTED")):
		d.failf(key+".private_key", "is protected by a password; an unencrypted key is needed")
	default:
		d.check(key+".certificate", err)
	}
	return &pair
}
