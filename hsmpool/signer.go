// Package hsmpool makes few signatures go a long way: it gathers the chain
// hashes of many answers into Merkle trees, and has each root signed once, by a
// software key or by a Pool of devices. Its subpackages are the drivers.
package hsmpool

import (
	"crypto"
	"errors"
	"io"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
)

var (
	// ErrOverloaded says that seals are asked for faster than they are signed.
	ErrOverloaded = errors.New("the seal queue is full")
	// ErrUnavailable says that nothing can be signed at present.
	ErrUnavailable = errors.New("the signer is unavailable")
)

// A Signer holds one SM2 key. Its methods are called concurrently.
type Signer interface {
	Key() *envelope.PublicKey
	// Sign signs the whole message, Z included. It must return in bounded time.
	Sign(message []byte) (envelope.Signature, error)
	// Ready returns an error that wraps ErrUnavailable if Sign is known to fail.
	Ready() error
}

// A ScheduledSigner is a signer and the period in which it may be used.
type ScheduledSigner struct {
	Signer
	envelope.Validity
}

// Software returns a Signer for a key in this process's memory.
func Software(key crypto.Signer) (Signer, error) {
	public, err := envelope.NewPublicKey(key.Public())
	if err != nil {
		return nil, err
	}
	return software{key, public}, nil
}

type software struct {
	private crypto.Signer
	public  *envelope.PublicKey
}

func (s software) Key() *envelope.PublicKey { return s.public }

func (software) Ready() error { return nil }

func (s software) Sign(message []byte) (envelope.Signature, error) {
	return envelope.Sign(s.private, message)
}

// AsCryptoSigner is the reverse of Software: it lets an adapter sign requests
// with a key in a device.
func AsCryptoSigner(signer Signer) crypto.Signer { return cryptoSigner{signer} }

type cryptoSigner struct{ signer Signer }

func (s cryptoSigner) Public() crypto.PublicKey { return s.signer.Key().Point() }

func (s cryptoSigner) Sign(_ io.Reader, message []byte, options crypto.SignerOpts) ([]byte, error) {
	if options != sm2.DefaultSM2SignerOpts {
		return nil, errors.New("only whole messages are signed, under sm2.DefaultSM2SignerOpts")
	}
	if err := s.signer.Ready(); err != nil {
		return nil, err
	}
	signature, err := s.signer.Sign(message)
	if err != nil {
		return nil, err
	}
	return signature.DER(), nil
}
