package onboarding

import (
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/emmansun/gmsm/smx509"
)

// A Reply tells a partner all that its adapter needs to reach the bank.
type Reply struct {
	// Request is the one that it answers.
	Request  Fingerprint `json:"request"`
	Gateway  string      `json:"gateway"`
	BankKeys []BankKey   `json:"bank_keys"`
	// ServerCA is empty if the system's roots will do, and Certificate if the gateway asks for none.
	ServerCA    Chain   `json:"server_ca,omitempty"`
	Certificate Chain   `json:"certificate,omitempty"`
	Routes      []Route `json:"routes"`
	// TLCP says that the partner connects by it. Certificate is then the signing one of a pair.
	TLCP                  bool  `json:"tlcp,omitempty"`
	EncryptionCertificate Chain `json:"encryption_certificate,omitempty"`
	// Encrypts says that every route does.
	Encrypts bool `json:"encrypts"`
	// PublicOnly says that the app reaches only calls that are classed A1 and L1.
	PublicOnly bool `json:"public_only"`

	// Fingerprint is set by reading or encoding it.
	Fingerprint Fingerprint `json:"-"`
}

// A BankKey is one that seals, in its period.
type BankKey struct {
	Key       Key       `json:"key"`
	NotBefore time.Time `json:"not_before,omitzero"`
	NotAfter  time.Time `json:"not_after,omitzero"`
}

// A Route is as an adapter needs to know it.
type Route struct {
	Path     string `json:"path"`
	Kind     string `json:"kind"`
	RootCard bool   `json:"root_card,omitempty"`
}

// Encode returns the file.
func (r *Reply) Encode() ([]byte, error) {
	w, err := replyKind.wrap(r)
	if err != nil {
		return nil, err
	}
	r.Fingerprint = w.fingerprint()
	return replyKind.encode(w)
}

// ReadReply shows that a reply is whole. That it is the bank's, only its fingerprint can show.
func ReadReply(path string) (*Reply, error) {
	r := new(Reply)
	w, _, err := replyKind.read(path, r)
	if err != nil {
		return nil, err
	}
	if err := r.check(); err != nil {
		return nil, damaged(path, err)
	}
	r.Fingerprint = w.fingerprint()
	return r, nil
}

var gatewayURL, word = regexp.MustCompile(`^https?://[\w.:\[\]-]+$`), regexp.MustCompile(`^[\w./~-]+$`)

func (r *Reply) check() error {
	switch {
	case !gatewayURL.MatchString(r.Gateway):
		return errors.New("its gateway is not a URL of a host and port alone")
	case len(r.BankKeys) == 0 || slices.ContainsFunc(r.BankKeys, func(k BankKey) bool { return k.Key.PublicKey == nil }):
		return errors.New("it lacks the bank's key")
	case len(r.Routes) == 0 || slices.ContainsFunc(r.Routes, func(r Route) bool { return !word.MatchString(r.Path) || !word.MatchString(r.Kind) }):
		return errors.New("its routes are missing or malformed")
	case r.TLCP && (len(r.ServerCA) == 0 || (len(r.Certificate) == 0) != (len(r.EncryptionCertificate) == 0)):
		return errors.New("it lacks a certificate that TLCP needs")
	}
	for _, der := range slices.Concat(r.ServerCA, r.Certificate, r.EncryptionCertificate) {
		if _, err := smx509.ParseCertificate(der); err != nil {
			return errors.New("a certificate in it is malformed")
		}
	}
	return nil
}
