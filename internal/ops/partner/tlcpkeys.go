package partner

import (
	"crypto/rand"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"path"
	"path/filepath"

	"github.com/emmansun/gmsm/smx509"
	"github.com/goccy/go-yaml"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/partner/onboarding"
)

const tlcpSigningStem, tlcpEncryptionStem = "tlcp-sign", "tlcp-enc"

// makeTLCPKeys adds their certificate requests to r, and returns a tlcp section that lacks only the certificates.
func (n *NewKeys) makeTLCPKeys(set string, r *onboarding.Request) (yaml.MapSlice, error) {
	password, err := config.ReadPassword(n.PasswordFile)
	if err != nil {
		return nil, err
	}
	request := func(stem string) ([]byte, error) {
		stem = filepath.Join(n.Dir, set, stem)
		if err := keyfile.GenerateWith(stem, password); err != nil {
			return nil, err
		}
		key, err := keyfile.PrivateWith(stem+".key.pem", password)
		if err != nil {
			return nil, err
		}
		return smx509.CreateCertificateRequest(rand.Reader, &smx509.CertificateRequest{Subject: pkix.Name{CommonName: r.App}}, key)
	}
	signing, signingErr := request(tlcpSigningStem)
	encryption, err := request(tlcpEncryptionStem)
	r.TLCP = &onboarding.TLCPRequests{Signing: signing, Encryption: encryption}
	return config.Section("signing", n.keyEntry(set, tlcpSigningStem), "encryption", n.keyEntry(set, tlcpEncryptionStem)), errors.Join(signingErr, err)
}

// useTLCPPair leaves it to the config's own check to compare the encryption certificate with its key.
func (in *installation) useTLCPPair(draft, entries *config.Draft) (err error) {
	for _, own := range []struct {
		use, stem string
		chain     onboarding.Chain
	}{{"signing", tlcpSigningStem, in.reply.Certificate}, {"encryption", tlcpEncryptionStem, in.reply.EncryptionCertificate}} {
		at := config.Path{"tlcp", own.use}
		draft.Set(at, entries.Get(at))
		err = errors.Join(err, in.keep(draft, at.To("certificate"), own.stem+".pem", own.chain.PEM()))
	}
	if !in.reply.EncryptionCertificate.IsFor(in.request.TLCP.EncryptionKey) {
		fmt.Printf("The CA has made your TLCP encryption key itself. It must be in %s.\n", in.path(path.Join(in.set, tlcpEncryptionStem+".key.pem")))
	}
	return err
}
