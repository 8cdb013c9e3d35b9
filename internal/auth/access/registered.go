package access

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// endOutdated lets the caller come again, and be judged afresh.
var endOutdated = &relay.End{Reason: envelope.ReasonExpired, Cause: errors.New("the registry no longer has the key or the grant that the call was made under")}

// StillRegistered returns nil unless a registry would now not take the
// call's credentials for the same, or would not encrypt for its recipient.
func (c *Credentials) StillRegistered(apps identity.Registry, partners Partners, made *call.Call, peer peer.Peer, recipient *envelope.PublicKey) *relay.End {
	partner := partners[made.AppID]
	if partner == nil {
		return Withdrawn(errors.New("the app is no longer registered"))
	}
	now := time.Now()
	app, known := c.registeredIn(apps, made, now)
	receives := func(k envelope.TrustedKey) bool { return k.Key.ID() == recipient.ID() && k.Covers(now) }
	switch {
	case !known, recipient != nil && !slices.ContainsFunc(app.EncryptionKeys, receives):
	case partner.RequireTLCP && !peer.OverTLCP:
	case len(partner.Certificates) > 0 && !partner.Certificates.Match(peer.Thumbprint, peer.Subject):
	case c.Service != nil && grants(partner.Services[made.KeyID], c.Service.Caller, made):
		return nil
	case c.Service == nil && partner.knows(c):
		return nil
	}
	return endOutdated
}

// Recheck asks the issuer, as a registry now describes it, whether a token is still good.
func (c *Credentials) Recheck(ctx context.Context, partners Partners) error {
	if c.token == nil {
		return nil
	}
	partner := partners[c.Caller.App]
	if partner == nil || !partner.knows(c) {
		return endOutdated
	}
	err := partner.Issuer.Recheck(ctx, c.token)
	if _, refused := errors.AsType[*oauth.Error](err); refused {
		return Withdrawn(err)
	}
	return err
}

func grants(s *settings.Service, caller identity.Caller, made *call.Call) bool {
	return s != nil && reflect.DeepEqual(s.Caller, caller) && s.Operations.Allow(made.Route.Path, made.Operation) &&
		(s.NotAfter.IsZero() || s.NotAfter.After(time.Now()))
}

func (p *Partner) knows(user *Credentials) bool {
	tenant, known := p.Tenant(user.token.Tenant)
	return p.Issuer != nil && p.Issuer.URL() == user.issuer && known && tenant == user.Caller.Tenant &&
		cmp.Or(p.Channel, user.token.Channel) == user.Caller.Channel &&
		!slices.ContainsFunc(user.clientIDs, func(id string) bool { return !slices.Contains(p.ClientIDs, id) })
}
