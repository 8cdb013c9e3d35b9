// Package hsmpool makes few signatures go a long way: it gathers the chain
// hashes of many answers into Merkle trees, and has each root signed once.
package hsmpool

import (
	"crypto"
	"errors"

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

func (s software) Sign(message []byte) (envelope.Signature, error) {
	return envelope.Sign(s.private, message)
}
