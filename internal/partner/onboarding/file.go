// Package onboarding is the two files that a partner and a bank exchange: a request to be registered, and the reply.
// Each comes from the other party, so it holds only keys, certificates and checked words, and never a path or a config.
// docs/reference/onboarding-files.md has the format.
package onboarding

import (
	"bytes"
	"crypto/ecdsa"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/emmansun/gmsm/sm3"
	"github.com/emmansun/gmsm/smx509"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

const format = 1

// A kind of file is known by the label of its PEM block.
type kind struct{ label, name, madeBy string }

var (
	requestKind = kind{"QIFENG PARTNER REQUEST", "a partner's request", `"qifeng partner init"`}
	replyKind   = kind{"QIFENG BANK REPLY", "a bank's reply", `"qifeng app add"`}
)

// A wrapper is the JSON in that block.
type wrapper struct {
	Format int               `json:"format"`
	Body   json.RawMessage   `json:"body"`
	SM3    []byte            `json:"sm3"`
	Proofs map[string][]byte `json:"proofs,omitempty"`
}

// message is what is hashed and signed. Its first line keeps it apart from all else that these keys sign.
func (k kind) message(body []byte) []byte {
	return fmt.Appendf(nil, "%s v%d\n%s", k.label, format, body)
}

func (k kind) wrap(body any) (w wrapper, err error) {
	w.Format = format
	w.Body, err = json.Marshal(body)
	digest := sm3.Sum(k.message(w.Body))
	w.SM3 = digest[:]
	return w, err
}

func (k kind) encode(w wrapper) ([]byte, error) {
	text, err := json.Marshal(w)
	return pem.EncodeToMemory(&pem.Block{Type: k.label, Bytes: text}), err
}

// read decodes a file's body, and returns its wrapper and its whole text.
func (k kind) read(path string, body any) (w wrapper, text []byte, err error) {
	if text, err = textfile.ReadPEM(path); err != nil {
		return w, nil, err
	}
	if !bytes.Contains(text, []byte(k.label)) {
		for _, other := range []kind{requestKind, replyKind} {
			if bytes.Contains(text, []byte(other.label)) {
				return w, nil, fmt.Errorf("%s is %s, and %s is needed", path, other.name, k.name)
			}
		}
		return w, nil, fmt.Errorf("%s is not %s, as %s writes it", path, k.name, k.madeBy)
	}
	blocks, err := keyfile.DecodePEM(path, text, k.label)
	if len(blocks) > 1 {
		return w, nil, fmt.Errorf("%s holds %d files joined together; one is needed", path, len(blocks))
	} else if err != nil || len(blocks) == 0 {
		return w, nil, damaged(path, errors.New("it is cut short, or its lines were changed"))
	}
	err = json.Unmarshal(blocks[0], &w) // a later format may have other types
	if w.Format > format {
		return w, nil, fmt.Errorf("%s has format %d, and this version reads only %d; upgrade qifeng", path, w.Format, format)
	}
	if digest := sm3.Sum(k.message(w.Body)); err != nil || w.Format != format || !bytes.Equal(digest[:], w.SM3) {
		return w, nil, damaged(path, errors.New("it does not match its checksum"))
	}
	if json.Unmarshal(w.Body, body) != nil { // whose error may quote the file
		return w, nil, damaged(path, errors.New("a key, a date or another value in it is malformed"))
	}
	return w, text, nil
}

func damaged(path string, cause error) error {
	return fmt.Errorf("%s is damaged: %w; ask for it again", path, cause)
}

// A Fingerprint stands for all that a file says, in a form to read aloud.
type Fingerprint string

func (w wrapper) fingerprint() Fingerprint {
	groups := make([]string, 8)
	for i := range groups {
		groups[i] = fmt.Sprintf("%x", w.SM3[2*i:2*i+2])
	}
	return Fingerprint(strings.Join(groups, "-"))
}

// Expect fails if a fingerprint was typed, in any case and grouping, and is another.
func (f Fingerprint) Expect(typed *string) error {
	digits := strings.NewReplacer("-", "", " ", "", ":", "").Replace
	if typed != nil && !strings.EqualFold(digits(*typed), digits(string(f))) {
		return fmt.Errorf("the file's fingerprint is %s, which is not the one in --expect; do not use this file", f)
	}
	return nil
}

// A Key is an SM2 public key, written as its SPKI in base64.
type Key struct{ *envelope.PublicKey }

// MarshalJSON implements json.Marshaler.
func (k Key) MarshalJSON() ([]byte, error) {
	der, err := smx509.MarshalPKIXPublicKey(k.Point())
	if err != nil {
		return nil, err
	}
	return json.Marshal(der)
}

// UnmarshalJSON implements json.Unmarshaler.
func (k *Key) UnmarshalJSON(text []byte) error {
	var der []byte
	if err := json.Unmarshal(text, &der); err != nil {
		return err
	}
	point, err := smx509.ParsePKIXPublicKey(der)
	if err == nil {
		k.PublicKey, err = envelope.NewPublicKey(point)
	}
	return err
}

// PEM returns the text of the key's file.
func (k Key) PEM() []byte {
	text, _ := keyfile.EncodePublic(k.Point()) // it was checked when it was read
	return text
}

// A Chain is certificates in DER, the leaf first.
type Chain [][]byte

// ChainOf keeps only the certificates, and not a private key that came in the same file.
func ChainOf(certificates []*smx509.Certificate) (chain Chain) {
	for _, certificate := range certificates {
		chain = append(chain, certificate.Raw)
	}
	return chain
}

// PEM returns the text of the chain's file.
func (c Chain) PEM() (text []byte) {
	for _, der := range c {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return text
}

// IsFor reports whether the leaf certifies a key.
func (c Chain) IsFor(key *ecdsa.PublicKey) bool {
	leaf, err := smx509.ParseCertificate(c[0])
	return err == nil && key.Equal(leaf.PublicKey)
}
