// Package identity knows the partners.
package identity

import (
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// An App is one registered partner application.
type App struct {
	ID             string
	SigningKeys    []envelope.TrustedKey
	EncryptionKeys []envelope.TrustedKey
	APIKeys        map[envelope.KeyID]APIKey
}

// A Registry holds the apps by ID.
type Registry map[string]*App

// SigningKey returns an app and its key of that ID, if the key is valid now.
func (r Registry) SigningKey(appID string, keyID envelope.KeyID, now time.Time) (*App, *envelope.PublicKey, bool) {
	if app := r[appID]; app != nil {
		for _, k := range app.SigningKeys {
			if k.Key.ID() == keyID && k.Covers(now) {
				return app, k.Key, true
			}
		}
	}
	return nil, nil, false
}

// SigningKeyEnd returns when a key's last period ends, or zero for never.
func (a *App) SigningKeyEnd(keyID envelope.KeyID) (end time.Time) {
	for _, k := range a.SigningKeys {
		if k.Key.ID() == keyID && k.NotAfter.IsZero() {
			return time.Time{}
		} else if k.Key.ID() == keyID && k.NotAfter.After(end) {
			end = k.NotAfter
		}
	}
	return end
}

// EncryptionKey returns the valid key whose period began last, or nil.
func (a *App) EncryptionKey(now time.Time) *envelope.PublicKey {
	var newest envelope.TrustedKey
	for _, k := range a.EncryptionKeys {
		if k.Covers(now) && (newest.Key == nil || k.NotBefore.After(newest.NotBefore)) {
			newest = k
		}
	}
	return newest.Key
}
