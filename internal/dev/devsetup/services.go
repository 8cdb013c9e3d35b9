package devsetup

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"path/filepath"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/dev/freeport"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// Addresses are where the services of a set-up listen, and the admin listener that the dispatcher asks.
type Addresses struct{ Admin, Dispatch, Tokens, Sample string }

// FreeAddresses finds some that nothing uses now.
func FreeAddresses() Addresses {
	return Addresses{Admin: freeport.Address(), Dispatch: freeport.Address(), Tokens: freeport.Address(), Sample: freeport.Address()}
}

// HasServices reports whether any of the additions is one.
func (o Options) HasServices() bool {
	return slices.ContainsFunc(o.With, func(name string) bool { return additions[name].service })
}

// Has reports whether the set-up has an addition.
func (o Options) Has(name string) bool { return slices.Contains(o.With, name) }

func writeTokenSecrets(dir string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return errors.Join(err,
		textfile.Create(filepath.Join(dir, "bank/token.key.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600),
		textfile.Create(filepath.Join(dir, "partner/client.secret"), []byte(rand.Text()+"\n"), 0o600))
}
