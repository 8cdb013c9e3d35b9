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
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/dev/freeport"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// Addresses are where the services of a set-up listen, and the admin listener that the dispatcher asks.
type Addresses struct{ Admin, Dispatch, Tokens, Payments, Approval, Assets, Sample string }

// ApprovalURL has a name in place of the address, as WebAuthn needs.
func (a Addresses) ApprovalURL() string {
	return "http://" + strings.Replace(a.Approval, "127.0.0.1", "localhost", 1)
}

// FreeAddresses finds some that nothing uses now.
func FreeAddresses() Addresses {
	free := freeport.Address
	return Addresses{free(), free(), free(), free(), free(), free(), free()}
}

// HasServices reports whether any of the additions is one.
func (o Options) HasServices() bool {
	return slices.ContainsFunc(o.With, func(name string) bool { return additions[name].service })
}

// Has reports whether the set-up has an addition.
func (o Options) Has(name string) bool {
	names, _ := tidy(o.With) // Write says what is wrong
	return slices.Contains(names, name)
}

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
