package access

import (
	"context"
	"errors"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// IdentifyUnsigned is Identify for a stock client's request, whose KeyID is that of a valid API key, or else which has a token.
func (i *Identifier) IdentifyUnsigned(ctx context.Context, c call.Call, peer peer.Peer) (*Credentials, *call.Fault) {
	c.Caller.Unsigned = true
	shown, fault := i.Identify(ctx, &c, peer)
	if fault != nil {
		return nil, fault
	}
	caller := &shown.Caller
	if caller.Unsigned = true; shown.token != nil {
		caller.Key = ""
	} else {
		caller.Proof = identity.ProofOfAPIKey
		caller.ExpireBy(c.App.APIKeys[c.KeyID].NotAfter)
	}
	return shown, nil
}

// IdentifyAgain holds each call that such a request leads to, perhaps much later, to the registry in force.
// A token is not shown again, since its proof was good for one use.
func (i *Identifier) IdentifyAgain(ctx context.Context, c *call.Call, peer peer.Peer, shown *Credentials, apps identity.Registry) (*Credentials, *call.Fault) {
	if !shown.Current(apps, c) {
		return nil, i.invalid(c, "the key or token has expired, or is no longer registered")
	} else if shown.token == nil {
		return i.IdentifyUnsigned(ctx, *c, peer)
	}
	if shown.StillRegistered(apps, i.Partners, c, peer, nil) != nil {
		return nil, i.invalid(c, "the app's registration has changed")
	}
	if err := shown.Recheck(ctx, i.Partners); errors.As(err, new(*relay.End)) {
		return nil, i.invalid(c, "the token has been withdrawn")
	} else if err != nil {
		return nil, call.Unavailable("the token's issuer", err)
	}
	return shown, nil
}

// Current reports whether none of them has expired, and the registry has their app and key.
func (c *Credentials) Current(apps identity.Registry, made *call.Call) bool {
	now := time.Now()
	_, known := c.registeredIn(apps, made, now)
	return known && (c.Caller.Expires.IsZero() || c.Caller.Expires.After(now))
}

// Pinning returns the one app that a client certificate is tied to, or "".
func (partners Partners) Pinning(client peer.Peer) (app string) {
	for id, p := range partners {
		if !p.Certificates.Match(client.Thumbprint, client.Subject) {
			continue
		} else if app != "" { // one by its thumbprint, and one by its subject
			return ""
		}
		app = id
	}
	return app
}

// registeredIn returns the call's app, if that still has the key which the call was made with.
func (c *Credentials) registeredIn(apps identity.Registry, made *call.Call, now time.Time) (app *identity.App, known bool) {
	if !c.Caller.Unsigned {
		app, _, known = apps.SigningKey(made.AppID, made.KeyID, now)
		return app, known
	}
	app = apps[made.AppID]
	return app, app != nil && (c.token != nil || app.HasAPIKey(made.KeyID, now))
}
