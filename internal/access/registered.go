package access

import (
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/channel"
	"github.com/qifeng-gateway/qifeng/internal/identity"
	"github.com/qifeng-gateway/qifeng/internal/relay"
)

// endOutdated lets the caller come again, and be judged afresh.
var endOutdated = &relay.End{Reason: envelope.ReasonExpired, Cause: errors.New("the registry no longer has the key or the grant that the call was made under")}

// StillRegistered fails with a *relay.End if a later registry would not take the
// call's credentials for the same, or would not encrypt for its recipient.
func (c *Credentials) StillRegistered(apps identity.Registry, partners Partners, made *call.Call, peer channel.Peer, recipient *envelope.PublicKey) error {
	partner := partners[made.AppID]
	if partner == nil {
		return Withdrawn(errors.New("the app is no longer registered"))
	}
	app, _, known := apps.SigningKey(made.AppID, made.KeyID, time.Now())
	receives := func(k envelope.TrustedKey) bool { return k.Key.ID() == recipient.ID() }
	switch {
	case !known, recipient != nil && !slices.ContainsFunc(app.EncryptionKeys, receives):
	case len(partner.Certificates) > 0 && !partner.Certificates.Match(peer):
	case c.Service != nil && partner.Services[made.KeyID].grants(c.Service.Caller, made):
		return nil
	case c.Service == nil && partner.knows(c):
		return nil
	}
	return endOutdated
}

func (s *Service) grants(caller identity.Caller, made *call.Call) bool {
	return s != nil && reflect.DeepEqual(s.Caller, caller) && s.Operations.Allow(made.Route.Path, made.Operation) &&
		(s.NotAfter.IsZero() || s.NotAfter.After(time.Now()))
}

func (p *Partner) knows(user *Credentials) bool {
	tenant, known := p.Tenant(user.token.Tenant)
	return p.Issuer != nil && p.Issuer.URL() == user.issuer.URL() && known && tenant == user.Caller.Tenant &&
		!slices.ContainsFunc(user.clientIDs, func(id string) bool { return !slices.Contains(p.ClientIDs, id) })
}
