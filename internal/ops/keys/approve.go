package keys

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/protocol/payment"
)

// Approve prints the key's signature over a payment's digest.
func (s Source) Approve(role, digest string) error {
	raw, err := hex.DecodeString(strings.Join(strings.Fields(digest), ""))
	if err != nil || len(raw) != 32 {
		return console.Usagef("the digest must be 64 hex digits")
	}
	key, err := s.read()
	if err != nil {
		return err
	} else if key.Private == nil {
		return fmt.Errorf("%s holds no private key", s.File)
	}
	signer, err := hsmpool.Software(key.Private)
	if err != nil {
		return err
	}
	signature, err := signer.Sign(payment.Challenge(payment.Role(role), hex.EncodeToString(raw)))
	if err == nil {
		fmt.Println(base64.StdEncoding.EncodeToString(signature[:]))
	}
	return err
}
