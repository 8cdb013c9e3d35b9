package identity

import (
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// ProofOfAPIKey is the Proof of a service principal that has signed nothing.
const ProofOfAPIKey = "api_key"

// APIKeyPrefix tells an API key from an access token, and lets a scanner find one that has leaked.
const APIKeyPrefix = "qifeng_key_"

const apiKeyBytes = 32

// An APIKey is what the bank keeps of one. The key has 256 random bits, so a slow or salted hash would add nothing.
type APIKey struct {
	Digest envelope.Digest
	envelope.Validity
}

// NewAPIKey returns a key's text.
func NewAPIKey() string {
	var secret [apiKeyBytes]byte
	_, _ = rand.Read(secret[:]) // never fails
	return fmt.Sprintf("%s%x", APIKeyPrefix, secret)
}

// APIKeyOf returns what is kept of a key's text.
func APIKeyOf(text string) APIKey { return APIKey{Digest: sm3.Sum([]byte(text))} }

// ID is the first half of the digest. It names the key in revocations and in the audit log.
func (k APIKey) ID() envelope.KeyID { return envelope.KeyID(k.Digest[:]) }

// HasAPIKey reports whether the app has one of that ID, which is valid now.
func (a *App) HasAPIKey(id envelope.KeyID, now time.Time) bool {
	key, known := a.APIKeys[id]
	return known && key.Covers(now)
}

// KeyHolders has the apps by the IDs of their API keys.
type KeyHolders map[envelope.KeyID]*App

// KeyHolders indexes the registry.
func (r Registry) KeyHolders() KeyHolders {
	holders := KeyHolders{}
	for _, app := range r {
		for id := range app.APIKeys {
			holders[id] = app
		}
	}
	return holders
}

// Find returns the app of a key that is valid now, or nil. It costs one hash, and its time tells nothing of any key.
func (holders KeyHolders) Find(text string, now time.Time) (*App, envelope.KeyID) {
	if len(text) != len(APIKeyPrefix)+2*apiKeyBytes {
		return nil, envelope.KeyID{}
	}
	shown := APIKeyOf(text)
	app := holders[shown.ID()]
	if app == nil {
		return nil, envelope.KeyID{}
	}
	if known := app.APIKeys[shown.ID()]; subtle.ConstantTimeCompare(known.Digest[:], shown.Digest[:]) != 1 || !known.Covers(now) {
		return nil, envelope.KeyID{}
	}
	return app, shown.ID()
}
