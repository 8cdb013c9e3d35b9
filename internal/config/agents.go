package config

import (
	"cmp"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// An agentEntry has the keys of a route that only A2A gives a meaning.
type agentEntry struct {
	MultiTenant bool     `yaml:"multi_tenant"`
	PartURLs    []string `yaml:"part_urls"`
	MaxTurns    *Count   `yaml:"max_turns"`
	RequireTask bool     `yaml:"require_task"`
	Card        string   `yaml:"card"`
	CardPoll    Duration `yaml:"card_poll"`
}

const defaultMaxTurns = 50

func (d *document) agentRules(key, kind string, entry agentEntry) a2a.Rules {
	onlyForA2A := func(name string, set bool) { d.require(!set || kind == "a2a", key+"."+name, "is only for a2a routes") }
	onlyForA2A("multi_tenant", entry.MultiTenant)
	onlyForA2A("part_urls", entry.PartURLs != nil)
	onlyForA2A("max_turns", entry.MaxTurns != nil)
	onlyForA2A("require_task", entry.RequireTask)
	onlyForA2A("card", entry.Card != "")

	rules := a2a.Rules{Tenants: entry.MultiTenant, MaxTurns: entry.MaxTurns.or(defaultMaxTurns), RequireTask: entry.RequireTask}
	d.require(rules.MaxTurns > 0, key+".max_turns", "must be at least 1")
	if entry.Card != "" {
		rules.CardFile, rules.CardPoll = d.resolve(entry.Card), cmp.Or(entry.CardPoll.Duration, defaultPoll)
	}
	d.require(entry.Card != "" || entry.CardPoll.Duration == 0, key+".card_poll", "is not used without card")
	for key, text := range items(key+".part_urls", entry.PartURLs) {
		if allowed, err := a2a.ParseAllowedURL(text); d.check(key, err) {
			rules.PartURLs = append(rules.PartURLs, allowed)
		}
	}
	return rules
}

// reservePaths tells each route where its server has other agents, and what is classed L3.
func reservePaths(routes call.Routes) {
	for _, owner := range routes {
		if _, isAgent := a2a.RulesOf(owner); owner.Upstream == nil || !isAgent && owner.Class.Impact != call.Binding {
			continue
		}
		for _, other := range routes {
			for _, server := range owner.Upstreams() {
				if other != owner && other.Upstream != nil && other.SharesServer(server) {
					other.Reserved = append(other.Reserved, server.Upstream.EscapedPath())
				}
			}
		}
	}
}
