package audit

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

// maxRefusedBase is the longest base that a refusal keeps, so that long headers cannot fill the disk for nothing.
const maxRefusedBase = 4 << 10

// Signed is a partner's signature of a request, and the base that it is over.
// That may hold a query, and digests that could be guessed, so it is encrypted under the ledger's key.
type Signed struct {
	Signature []byte `json:"signature"`
	Base      []byte `json:"base"`
	// KeyRecord is encrypted too. Only the intent of a call that is deduplicated has it.
	KeyRecord []byte `json:"key_record,omitempty"`
}

// Unsigned takes the place of Signed for a stock client, whose call rests on the gateway's word alone.
type Unsigned struct {
	// Proof is what it showed: api_key, dpop or mtls.
	Proof     string `json:"proof"`
	KeyRecord []byte `json:"key_record,omitempty"`
}

func basePlace(request string) []byte { return []byte("audit request\n" + request) }

// Keep returns what proves the request with this digest.
func Keep(v *vault.Vault, request string, base []byte, signature envelope.Signature) *Signed {
	return &Signed{Signature: signature[:], Base: v.Seal(nil, base, basePlace(request))}
}

// A Proof shows to anyone who has the partner's public key that the partner signed a request.
type Proof struct {
	Base      []byte
	Signature envelope.Signature
}

// Proof decrypts what the call keeps of its request.
func (c *Call) Proof(v *vault.Vault) (*Proof, error) {
	if c.Unsigned != nil {
		return nil, errors.New("the request was not signed: it is a stock client's, and nothing proves it to a third party")
	} else if c.Signed == nil || len(c.Signed.Signature) != len(envelope.Signature{}) {
		return nil, errors.New("the entry has no signature: it is of an earlier release, or a refusal of a very long header")
	}
	base, err := v.Open(c.Signed.Base, basePlace(c.Request))
	if err != nil {
		return nil, err
	}
	if envelope.Digest(sm3.Sum(base)).String() != c.Request {
		return nil, errors.New("the base does not have the request's digest")
	}
	return &Proof{base, envelope.Signature(c.Signed.Signature)}, nil
}

// Line returns the value of the base's first line with this name.
func (p *Proof) Line(name string) string {
	_, rest, _ := strings.Cut(string(p.Base), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

// Verify checks the signature under the one of these keys that the base names.
func (p *Proof) Verify(keys []*envelope.PublicKey) error {
	i := slices.IndexFunc(keys, func(key *envelope.PublicKey) bool { return key.ID().String() == p.Line("key-id") })
	if i < 0 {
		return fmt.Errorf("%w: the request names the key %s", ErrNoPartnerKey, p.Line("key-id"))
	} else if !keys[i].Verify(p.Base, p.Signature) {
		return errors.New("the partner's signature does not verify")
	}
	return nil
}

// ErrNoPartnerKey says that a Proof was given other keys than its own.
var ErrNoPartnerKey = errors.New("the partner's key is not at hand")
