package config

import (
	"encoding/hex"
	"fmt"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

type apiKeyEntry struct {
	SM3    string `yaml:"sm3"`
	Period period `yaml:",inline"`
}

// apiKeys adds a service's to its app, and returns their IDs. No error quotes a value, which may be the key itself.
func (r registrar) apiKeys(key string, entries []apiKeyEntry, app *identity.App) (ids []envelope.KeyID) {
	for key, entry := range items(key, entries) {
		digest, err := hex.DecodeString(entry.SM3)
		if !r.require(err == nil && len(digest) == len(envelope.Digest{}), key+".sm3", `must be the 64 hex digits that "qifeng key api" prints, and never the key itself`) {
			continue
		}
		k := identity.APIKey{Digest: envelope.Digest(digest), Validity: r.validity(key, entry.Period)}
		other, used := r.keyUses[k.ID()]
		r.require(!used, key, "key %s is also in %s; a key has one owner and one use", k.ID(), other)
		if app.APIKeys == nil {
			app.APIKeys = map[envelope.KeyID]identity.APIKey{}
		}
		r.keyUses[k.ID()], app.APIKeys[k.ID()], ids = key, k, append(ids, k.ID())
	}
	return ids
}

// opens is the only way in which a route or a tool becomes open to stock clients.
func (d *document) opens(key string, asked bool, class call.Class) bool {
	return asked && d.require(class == call.OpenClass, key+".stock_clients", "needs class: {level: A1, impact: L1}; nothing else can be opened")
}

// openings gives each route its own.
func (d *document) openings(entries []routeEntry, routes call.Routes, catalogues Catalogues) {
	for i, route := range routes {
		key := fmt.Sprintf("routes[%d]", i)
		route.Open.Rest = d.opens(key, entries[i].StockClients, route.Class)
		if catalogue, has := catalogues[route.Path]; has && entries[i].Catalogue != nil {
			route.Open.Tools = catalogue.openTools()
		}
		d.require(!route.Encrypt || !route.Open.Any(), key+".encrypt", "a stock client cannot decrypt, so neither this route nor its tools may have stock_clients")
	}
}

func (c Catalogue) openTools() map[string]bool {
	open := map[string]bool{}
	for _, entry := range c.Entries {
		for _, tool := range entry.Tools {
			if entry.StockClients {
				open[tool] = true
			}
		}
	}
	return open
}
