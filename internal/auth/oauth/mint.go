package oauth

import (
	"encoding/base64"
	"encoding/binary"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

const nonceLifetime = 5 * time.Minute

var noncePlace = []byte("dpop nonce\n")

// A Mint makes the nonces of RFC 9449, section 9. Each is its own sealed time, so every gateway with the ledger's keys accepts it.
type Mint struct{ Vault *vault.Vault }

func (m Mint) issue() string {
	return encode(m.Vault.Seal(nil, binary.AppendVarint(nil, time.Now().Unix()), noncePlace))
}

func (m Mint) accepts(nonce string) bool {
	sealed, _ := base64.RawURLEncoding.DecodeString(nonce) // what is left of a bad one does not open
	plain, err := m.Vault.Open(sealed, noncePlace)
	issued, _ := binary.Varint(plain)
	return err == nil && time.Since(time.Unix(issued, 0)).Abs() < nonceLifetime
}
