package live

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/auth/policy/authzen"
	"github.com/qifeng-gateway/qifeng/internal/auth/policy/cedar"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

func (g *Gateway) buildChannel(review config.Review) {
	given := g.Gateway.Channel
	g.Channel = peer.Settings{Certificate: given.Certificate, TLCP: given.TLCP, Terminator: (*peer.Terminator)(given.Terminator)}
	clients := given.Clients
	if clients == nil {
		return
	}
	trust, err := peer.NewTrust(clients.Authorities)
	if review.Check("channel.clients.ca", err) && clients.CRLs != nil {
		trust.CRLs, err = peer.LoadCRLs(*clients.CRLs, clients.Authorities)
		review.Check("channel.clients.crls", err)
	}
	g.Channel.Clients, g.Channel.Optional = trust, clients.Optional
}

// Expiries adds to the config's when each CRL is due.
func (g *Gateway) Expiries() map[config.Expiring]time.Time {
	all := g.Gateway.Expiries()
	for ca, due := range g.Channel.CRLsDue() {
		all[config.Expiring{Kind: "crl", Name: ca}] = due
	}
	return all
}

// buildPartners makes each issuer anew, so that a reload drops a withdrawn key at once. Its known keys serve on while it does not answer.
func (g *Gateway) buildPartners(review config.Review, kept *Gateway) {
	g.Issuers, g.Partners = map[string]*oauth.Issuer{}, access.Partners{}
	for name, given := range g.Gateway.Issuers {
		if given.KeysFile != "" {
			review.Check(given.Key+".jwks.file", oauth.CheckKeysFile(given.KeysFile))
		}
		g.Issuers[name] = oauth.NewIssuer(given.Issuer)
		if earlier := kept.Issuers[name]; earlier != nil {
			g.Issuers[name].Succeed(earlier)
		}
	}
	for app, given := range g.Gateway.Partners {
		g.Partners[app] = &access.Partner{Partner: given, Issuer: g.Issuers[given.IssuerName]}
	}
}

// LoadPolicy makes only the PDP of a gateway.yaml, so it needs none of the gateway's keys.
func LoadPolicy(path string) (policy.PDP, error) {
	cfg, err := config.LoadPolicy(path)
	if cfg == nil {
		return nil, err
	}
	g, review := &Gateway{Gateway: cfg}, cfg.Review()
	g.buildPolicy(review, &Gateway{Gateway: new(config.Gateway)})
	return g.PDP, errors.Join(err, review.Err())
}

func (g *Gateway) buildPolicy(review config.Review, kept *Gateway) {
	var err error
	switch server, file := g.Policy.AuthZEN, g.Policy.Cedar; {
	case server != nil && sameServer(server, kept.Policy.AuthZEN) && !server.Discover: // a reload repeats a discovery
		g.PDP = kept.PDP
	case server != nil:
		g.PDP = authzen.New(*server)
	case file != "":
		if g.cedar, err = textfile.Read(file); g.cedar != "" && g.cedar == kept.cedar {
			g.PDP = kept.PDP
		} else if err == nil {
			g.PDP, err = cedar.Parse(file, g.cedar)
		}
	}
	review.Check("policy.cedar", err)
}

func sameServer(next, earlier *settings.AuthZEN) bool {
	if earlier == nil {
		return false
	}
	a, b := *next, *earlier
	a.TLS, b.TLS = nil, nil // a pool of roots holds functions, which are never deeply equal
	p, q := cmp.Or(next.TLS, new(tls.Config)), cmp.Or(earlier.TLS, new(tls.Config))
	sameChain := func(a, b tls.Certificate) bool { return slices.EqualFunc(a.Certificate, b.Certificate, bytes.Equal) }
	return reflect.DeepEqual(a, b) && p.ServerName == q.ServerName && p.RootCAs.Equal(q.RootCAs) && slices.EqualFunc(p.Certificates, q.Certificates, sameChain)
}
