package config

import (
	"crypto/tls"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
)

// PaymentsPath is the payment service's MCP endpoint.
const PaymentsPath = "/mcp"

// Payments sets up the drafts that agents write and people approve.
type Payments struct {
	Listener
	Base          *url.URL
	DraftLifetime time.Duration
	// ProofKey signs proofs and notices.
	ProofKey  SigningKey
	Approval  Approval
	Core      Core
	Companies map[string]*Company
}

// Knows reports whether a person approves for any company.
func (p *Payments) Knows(subject string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(p.Companies)), func(c *Company) bool { return c.Approvers[subject] != nil })
}

// Approval is the page on which people approve.
type Approval struct {
	Listener
	Origin *url.URL
	// They sign in at this OpenID provider, of which the page is a client.
	Issuer, ClientID, ClientSecret string
	IssuerTLS                      *tls.Config
	Webhook                        *url.URL // nil only in development
	WebhookTLS                     *tls.Config
	// OpenEnrolment lets a person add their first passkey without a code.
	OpenEnrolment bool
}

// Core is the bank's system that books payments.
type Core struct {
	URL  *url.URL
	TLS  *tls.Config
	Keys []*envelope.PublicKey
	// Timeout is for one request. After Patience, a payment whose outcome is unknown goes to people.
	Timeout, Patience time.Duration
}

// A Company is a tenant that may draft payments.
type Company struct {
	Accounts  []string
	Matrix    []Tier
	Approvers map[string]*Approver // by subject
}

// A Tier says how many checkers an amount needs. Without a Currency, it is for those that no other tier names.
type Tier struct {
	Currency string
	UpTo     *money.Decimal // nil for any amount
	Checkers int
}

// An Approver is a person.
type Approver struct {
	Maker, Checker bool
	SM2Keys        []*envelope.PublicKey
}

type paymentsEntry struct {
	Listen        string          `yaml:"listen"`
	URL           string          `yaml:"url"`
	TLS           *keyPairEntry   `yaml:"tls"`
	DraftLifetime Duration        `yaml:"draft_lifetime"`
	ProofKey      signingKeyEntry `yaml:"proof_key"`
	Approval      approvalEntry   `yaml:"approval"`
	Core          coreEntry       `yaml:"core"`
	Companies     []companyEntry  `yaml:"companies"`
}

type approvalEntry struct {
	Listen string        `yaml:"listen"`
	URL    string        `yaml:"url"`
	TLS    *keyPairEntry `yaml:"tls"`
	SignIn struct {
		Issuer     string    `yaml:"issuer"`
		ClientID   string    `yaml:"client_id"`
		SecretFile string    `yaml:"client_secret_file"`
		SecretEnv  string    `yaml:"client_secret_env"`
		TLS        *tlsEntry `yaml:"tls"`
	} `yaml:"sign_in"`
	Webhook webhookEntry `yaml:"webhook"`
}

type coreEntry struct {
	URL      string    `yaml:"url"`
	TLS      *tlsEntry `yaml:"tls"`
	Keys     []string  `yaml:"keys"`
	Timeout  Duration  `yaml:"timeout"`
	Patience Duration  `yaml:"patience"`
}

type companyEntry struct {
	ID       string   `yaml:"id"`
	Accounts []string `yaml:"accounts"`
	Matrix   []struct {
		Currency string `yaml:"currency"`
		UpTo     amount `yaml:"up_to"`
		Checkers Count  `yaml:"checkers"`
	} `yaml:"matrix"`
	Approvers []struct {
		Subject string   `yaml:"subject"`
		Roles   []string `yaml:"roles"`
		SM2Keys []string `yaml:"sm2_keys"`
	} `yaml:"approvers"`
}

func (d *document) payments(key string, entry paymentsEntry, g *Gateway) *Payments {
	s := &Payments{
		Listener: d.listener(key, entry.Listen, entry.TLS, g.Dev), DraftLifetime: d.atMost(key+".draft_lifetime", entry.DraftLifetime, day, 30*day),
		ProofKey: d.signingKey(key+".proof_key", entry.ProofKey), Approval: d.approval(key+".approval", entry.Approval, g.Dev),
		Core: d.core(key+".core", entry.Core, g.Dev), Companies: map[string]*Company{},
	}
	s.Base = d.base(key, entry.URL, s.Listener)
	d.require(g.Dev || entry.ProofKey.PrivateKey == "", key+".proof_key.private_key", "only dev: true allows a software key; give public_key and devices")
	d.require(g.file.Context != nil && (g.Dev || g.file.Context.Key == ""), key, "needs upstream_context.master_key, by which it learns who is calling, and the core knows it")
	holders := map[envelope.KeyID]string{}
	for key, given := range items(key+".companies", entry.Companies) {
		d.require(slices.ContainsFunc(g.file.Apps, func(a appEntry) bool { return slices.Contains(a.Tenants, given.ID) }), key+".id", "%q is no app's tenant", given.ID)
		d.require(s.Companies[given.ID] == nil, key+".id", "%s is listed already", given.ID)
		s.Companies[given.ID] = d.company(key, given, holders)
	}
	d.claimMCPRoutes(s.Base, PaymentsPath, call.Payments, "a draft holds only what its caller has sent", g)
	return s
}

func (d *document) approval(key string, entry approvalEntry, dev bool) Approval {
	a := Approval{
		Listener: d.listener(key, entry.Listen, entry.TLS, dev), Origin: new(url.URL), OpenEnrolment: dev,
		Issuer: d.issuerURL(key+".sign_in.issuer", entry.SignIn.Issuer, ParseServer, dev), ClientID: entry.SignIn.ClientID,
		ClientSecret: d.optionalSecret(key+".sign_in.client_secret", "client secret", entry.SignIn.SecretFile, entry.SignIn.SecretEnv),
		IssuerTLS:    d.clientTLS(key+".sign_in.tls", entry.SignIn.TLS),
	}
	d.require(a.ClientID != "", key+".sign_in.client_id", "is needed: it is the page's own, at the provider")
	if origin, err := ParseServer(entry.URL); d.check(key+".url", err) {
		a.Origin = &url.URL{Scheme: origin.Scheme, Host: strings.TrimSuffix(strings.ToLower(origin.Host), ":443")}
		d.require(strings.Trim(origin.Path, "/") == "", key+".url", "may have no path")
		d.require(net.ParseIP(origin.Hostname()) == nil, key+".url", "needs a name, such as localhost, since WebAuthn takes no IP address")
		d.require(origin.Scheme == "https" || dev && origin.Hostname() == "localhost", key+".url", "must be https, unless it is on localhost in development")
	}
	if d.require(dev || entry.Webhook.URL != "", key+".webhook.url", "is needed outside development, to tell approvers of a draft") && entry.Webhook.URL != "" {
		a.Webhook, a.WebhookTLS = d.upstreamURL(key+".webhook.url", entry.Webhook.URL, entry.Webhook.TLS, key+".webhook.tls", dev)
	}
	return a
}

func (d *document) core(key string, entry coreEntry, dev bool) Core {
	c := Core{Timeout: d.atMost(key+".timeout", entry.Timeout, 30*time.Second, 5*time.Minute), Patience: d.atMost(key+".patience", entry.Patience, 15*time.Minute, day)}
	c.URL, c.TLS = d.upstreamURL(key+".url", entry.URL, entry.TLS, key+".tls", dev)
	d.require(len(entry.Keys) > 0, key+".keys", "needs the public key with which the core signs")
	for key, path := range items(key+".keys", entry.Keys) {
		c.Keys = append(c.Keys, d.publicKey(key, path))
	}
	return c
}

func (d *document) company(key string, entry companyEntry, holders map[envelope.KeyID]string) *Company {
	c := &Company{Accounts: entry.Accounts, Approvers: map[string]*Approver{}}
	d.require(len(c.Accounts) > 0 && !slices.Contains(c.Accounts, "*"), key+".accounts", "must list the accounts that it pays from, one by one")
	for key, given := range items(key+".approvers", entry.Approvers) {
		a := new(Approver)
		d.require(given.Subject != "" && c.Approvers[given.Subject] == nil, key+".subject", "must be the person's sub at the provider, and be listed once")
		d.require(len(given.Roles) > 0, key+".roles", "needs maker, checker or both")
		for _, role := range given.Roles {
			role = word(d, key+".roles", role, "maker", "checker")
			a.Maker, a.Checker = a.Maker || role == "maker", a.Checker || role == "checker"
		}
		for at, path := range items(key+".sm2_keys", given.SM2Keys) {
			if public := d.publicKey(at, path); public != nil {
				holder, held := holders[public.ID()]
				d.require(!held || holder == given.Subject, key+".sm2_keys", "key %s is also %s's, so one person could approve twice", public.ID(), holder)
				holders[public.ID()], a.SM2Keys = given.Subject, append(a.SM2Keys, public)
			}
		}
		c.Approvers[given.Subject] = a
	}
	d.require(len(entry.Matrix) > 0, key+".matrix", "needs at least one tier, such as {currency: CNY, up_to: 50000, checkers: 1}")
	for key, given := range items(key+".matrix", entry.Matrix) {
		tier := Tier{Checkers: int(given.Checkers)}
		if given.Currency != "" {
			tier.Currency = d.currency(key+".currency", given.Currency)
		}
		if most, ok := money.Parse(string(given.UpTo)); ok && d.require(tier.Currency != "", key+".up_to", "needs a currency") {
			tier.UpTo = &most
		}
		d.require(tier.Checkers >= 1 && tier.Checkers <= c.mostCheckers(), key+".checkers", "must be from 1 to the number of checkers besides a maker, which is %d", c.mostCheckers())
		d.require(!slices.ContainsFunc(c.Matrix, func(earlier Tier) bool {
			return earlier.Currency == tier.Currency && (earlier.UpTo == nil || tier.UpTo != nil && !tier.UpTo.Exceeds(*earlier.UpTo))
		}),
			key, "is hidden by an earlier tier; list each currency's from the lowest amount up")
		c.Matrix = append(c.Matrix, tier)
	}
	return c
}

func (c *Company) mostCheckers() int {
	checkers, makers, onlyMakers := 0, false, false
	for _, a := range c.Approvers {
		if makers, onlyMakers = makers || a.Maker, onlyMakers || a.Maker && !a.Checker; a.Checker {
			checkers++
		}
	}
	switch {
	case onlyMakers:
		return checkers
	case makers:
		return checkers - 1
	}
	return 0
}
