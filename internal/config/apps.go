package config

import (
	"maps"
	"slices"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

type appEntry struct {
	ID             string           `yaml:"id"`
	SigningKeys    []publicKeyEntry `yaml:"signing_keys"`
	EncryptionKeys []publicKeyEntry `yaml:"encryption_keys"`
	Certificates   []pinEntry       `yaml:"certificates"`
	RequireTLCP    bool             `yaml:"require_tlcp"`
	Tenants        []string         `yaml:"tenants"`
	Channel        string           `yaml:"channel"`
	Issuer         string           `yaml:"issuer"`
	ClientIDs      []string         `yaml:"client_ids"`
	Services       []serviceEntry   `yaml:"services"`
	Limits         quotaEntry       `yaml:"limits"`
	SubjectLimits  quotaEntry       `yaml:"subject_limits"`
	UserAmounts    []amountEntry    `yaml:"user_amounts"`

	KeyStorage         string `yaml:"key_storage"`
	AcceptSoftwareKeys bool   `yaml:"accept_software_keys"`
}

type serviceEntry struct {
	Name        string           `yaml:"name"`
	SigningKeys []publicKeyEntry `yaml:"signing_keys"`
	APIKeys     []apiKeyEntry    `yaml:"api_keys"`
	Tenant      string           `yaml:"tenant"`
	Accounts    []string         `yaml:"accounts"`
	Operations  []string         `yaml:"operations"`
	Roles       []string         `yaml:"roles"`
	UserType    string           `yaml:"user_type"`
	Branch      string           `yaml:"branch"`
	DataScope   string           `yaml:"data_scope"`
	Customer    string           `yaml:"customer"`
	NotAfter    instant          `yaml:"not_after"`
	Limits      quotaEntry       `yaml:"limits"`
	Amounts     []amountEntry    `yaml:"amounts"`

	Systems          []string `yaml:"systems"`
	ComplianceRating string   `yaml:"compliance_rating"`
	AuthStrength     string   `yaml:"auth_strength"`
}

// A registrar fills in a gateway's apps, once it has its channel, issuers and routes.
type registrar struct {
	*document
	gateway *Gateway
	dev     bool
	keyUses map[envelope.KeyID]string
}

func (d *document) apps(entries []appEntry, g *Gateway, dev bool) {
	g.Apps, g.Partners = identity.Registry{}, map[string]*settings.Partner{}
	r := registrar{d, g, dev, map[envelope.KeyID]string{}}
	for key, entry := range items("apps", entries) {
		r.app(key, entry)
	}
}

func (r registrar) app(key string, entry appEntry) {
	r.checkName(key+".id", entry.ID)
	r.require(r.gateway.Apps[entry.ID] == nil, key+".id", "%s is registered already", entry.ID)
	app := &identity.App{
		ID:             entry.ID,
		SigningKeys:    r.keys(key+".signing_keys", entry.SigningKeys),
		EncryptionKeys: r.keys(key+".encryption_keys", entry.EncryptionKeys),
	}
	partner := &settings.Partner{
		Tenants: entry.Tenants, Channel: entry.Channel, Certificates: r.pins(key+".certificates", entry.Certificates), RequireTLCP: entry.RequireTLCP,
		IssuerName: entry.Issuer, ClientIDs: entry.ClientIDs, Services: map[envelope.KeyID]*settings.Service{},
		Limits:        r.quota(key+".limits", entry.Limits, defaultAppQuota),
		SubjectLimits: r.quota(key+".subject_limits", entry.SubjectLimits, defaultSubjectQuota),
		UserAmounts:   r.dailyTotals(key+".user_amounts", entry.UserAmounts),
	}
	if partner.AcceptSoftwareKeys = entry.AcceptSoftwareKeys; entry.KeyStorage != "" {
		partner.KeyStorage = word(r.document, key+".key_storage", entry.KeyStorage, settings.Hardware, settings.Software)
	}
	r.gateway.Apps[entry.ID], r.gateway.Partners[entry.ID] = app, partner
	r.require(!slices.Contains(entry.Tenants, ""), key+".tenants", "has an empty name")
	r.checkCertificates(key+".certificates", len(entry.Certificates) > 0)
	r.require(!entry.RequireTLCP || r.gateway.Channel.TLCP != nil && r.gateway.Channel.Terminator == nil, key+".require_tlcp",
		"needs channel.tlcp and no terminator, behind which the gateway cannot tell what a partner speaks")
	r.checkUsers(key, entry)

	names := map[string]bool{}
	for key, service := range items(key+".services", entry.Services) {
		r.require(!names[service.Name], key+".name", "%s is registered already", service.Name)
		names[service.Name] = true
		grant, keys := r.service(key, service, partner), r.keys(key+".signing_keys", service.SigningKeys)
		for _, k := range keys {
			partner.Services[k.Key.ID()] = grant
		}
		for _, id := range r.apiKeys(key+".api_keys", service.APIKeys, app) {
			partner.Services[id] = grant
		}
		app.SigningKeys = append(app.SigningKeys, keys...)
	}
}

func (r registrar) checkName(key, name string) {
	r.require(envelope.ValidAppID(name), key, "must be 1 to 64 letters, digits, dots, underscores or hyphens")
}

func (r registrar) checkCertificates(key string, pinned bool) {
	clients := r.gateway.Channel.Clients
	r.require(!pinned || clients != nil, key, "needs channel.clients, by which they are verified")
	r.require(pinned || clients == nil || clients.Optional, key, "is needed, to tie a client certificate to this app")
}

func (r registrar) checkUsers(key string, entry appEntry) {
	if entry.Issuer == "" {
		r.require(len(entry.Services) > 0, key, "needs an issuer for its users' tokens, or services, or nobody could call")
		r.require(len(entry.SigningKeys) == 0, key+".signing_keys", "are for calls with a token, which need an issuer; an unattended agent's key goes under services")
		r.require(len(entry.ClientIDs) == 0, key+".client_ids", "needs an issuer")
		r.require(len(entry.UserAmounts) == 0, key+".user_amounts", "needs an issuer; an unattended agent's amounts go under services")
		return
	}
	_, known := r.gateway.Issuers[entry.Issuer]
	r.require(known, key+".issuer", "%q is not among the issuers, %q", entry.Issuer, slices.Sorted(maps.Keys(r.gateway.Issuers)))
	r.require(len(entry.ClientIDs) > 0 && !slices.Contains(entry.ClientIDs, ""), key+".client_ids", "must list the app's client IDs at its issuer")
	r.require(len(entry.SigningKeys)+len(entry.Services) > 0, key+".signing_keys", "needs at least one key")
}

func (r registrar) keys(key string, entries []publicKeyEntry) []envelope.TrustedKey {
	keys := r.trustedKeys(key, entries)
	for _, k := range keys {
		other, used := r.keyUses[k.Key.ID()]
		r.require(!used || other == key, key, "key %s is also in %s; a key has one owner and one use", k.Key.ID(), other)
		r.keyUses[k.Key.ID()] = key
	}
	return keys
}

func (r registrar) service(key string, entry serviceEntry, partner *settings.Partner) *settings.Service {
	r.checkName(key+".name", entry.Name)
	r.require(len(entry.SigningKeys)+len(entry.APIKeys) > 0, key+".signing_keys", "needs at least one key, unless the service has api_keys")
	r.require(r.dev || !entry.NotAfter.at.IsZero(), key+".not_after", "is needed outside development")
	r.require(!slices.Contains(entry.Accounts, ""), key+".accounts", "has an empty account")
	tenant, known := partner.Tenant(entry.Tenant)
	r.require(known, key+".tenant", "must be one of the app's tenants, %q", partner.Tenants)

	service := &settings.Service{NotAfter: entry.NotAfter.at, Limits: r.quota(key+".limits", entry.Limits, partner.SubjectLimits), Caller: identity.Caller{
		Principal: identity.Principal{Tenant: tenant, Subject: identity.ServicePrefix + entry.Name}, Kind: identity.Service, Proof: identity.ProofOfKey,
		Channel: partner.Channel, UserType: entry.UserType, Branch: entry.Branch, DataScope: entry.DataScope, Customer: entry.Customer,
		Roles: entry.Roles, Accounts: entry.Accounts, Systems: entry.Systems, ComplianceRating: entry.ComplianceRating, AuthStrength: entry.AuthStrength,
	}}
	service.Amounts = r.dailyTotals(key+".amounts", entry.Amounts)
	r.require(len(entry.Operations) > 0, key+".operations", `must list what it may call, such as "/mcp tools/call reconcile", or "*"`)
	for key, text := range items(key+".operations", entry.Operations) {
		permit, err := call.ParsePermit(text)
		isItsRoute := func(route *call.Route) bool { return permit[0] == "*" || permit[0] == route.Path }
		if r.check(key, err) && len(r.gateway.Routes) > 0 {
			r.require(slices.ContainsFunc(r.gateway.Routes, isItsRoute), key, "no route has the path %s", permit[0])
		}
		service.Operations = append(service.Operations, permit)
	}
	return service
}

// Tenants returns those of every app.
func (g *Gateway) Tenants() (tenants []string) {
	for _, partner := range g.Partners {
		tenants = append(tenants, partner.Tenants...)
	}
	return tenants
}
