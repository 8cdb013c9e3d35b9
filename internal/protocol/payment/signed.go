package payment

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/gowebpki/jcs"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// canonical is RFC 8785. It takes only this package's own types, which it cannot fail on.
func canonical(value any) []byte {
	text, _ := json.Marshal(value)
	text, _ = jcs.Transform(text)
	return text
}

func message(domain string, value any) []byte { return append([]byte(domain), canonical(value)...) }

// A Time is in UTC, in whole seconds, whatever form it was given in.
type Time struct{ time.Time }

// MarshalJSON implements json.Marshaler.
func (t Time) MarshalJSON() ([]byte, error) { return json.Marshal(t.UTC().Format(time.RFC3339)) }

// Read refuses a member that is missing, unknown, repeated or in another form than ours, since a signature would not cover that difference.
func Read(text []byte, into any) error {
	if json.Unmarshal(text, into) == nil { // first, as it bounds the nesting
		if given, err := jcs.Transform(text); err == nil && bytes.Equal(given, canonical(into)) {
			return nil
		}
	}
	return errors.New("a member is missing, unknown, repeated or malformed")
}

// A Signer is a key in software or in a device.
type Signer interface {
	Key() *envelope.PublicKey
	Sign(message []byte) (envelope.Signature, error)
}

// Signed ends each object that is. The signature covers all of the object but itself.
type Signed struct {
	KeyID     string `json:"key_id"`
	Signature string `json:"signature,omitempty"`
}

// sign and verify are given the object of which s is a part.
func (s *Signed) sign(domain string, object any, signer Signer) error {
	*s = Signed{KeyID: signer.Key().ID().String()}
	signature, err := signer.Sign(message(domain, object))
	s.Signature = base64.StdEncoding.EncodeToString(signature[:])
	return err
}

func (s *Signed) verify(domain string, object any, keys []*envelope.PublicKey) bool {
	signature := s.Signature
	s.Signature = ""
	i := slices.IndexFunc(keys, func(k *envelope.PublicKey) bool { return k.ID().String() == s.KeyID })
	return i >= 0 && Verify(keys[i], message(domain, object), signature)
}

// Verify checks a signature that is in base64.
func Verify(key *envelope.PublicKey, message []byte, signature string) bool {
	raw, err := base64.StdEncoding.Strict().DecodeString(signature)
	return err == nil && len(raw) == len(envelope.Signature{}) && key.Verify(message, envelope.Signature(raw))
}
