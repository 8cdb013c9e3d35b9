package config

import (
	"cmp"
	"fmt"

	"github.com/qifeng-gateway/qifeng/internal/a2a"
)

// An agentEntry has the keys of a route that only A2A gives a meaning.
type agentEntry struct {
	Tenants     bool     `yaml:"tenants"`
	PartURLs    []string `yaml:"part_urls"`
	MaxTurns    *int     `yaml:"max_turns"`
	RequireTask bool     `yaml:"require_task"`
}

const defaultMaxTurns = 50

func (d *document) agentRules(key, kind string, entry agentEntry) a2a.Rules {
	onlyForA2A := func(name string, set bool) { d.require(!set || kind == "a2a", key+"."+name, "is only for a2a routes") }
	onlyForA2A("tenants", entry.Tenants)
	onlyForA2A("part_urls", entry.PartURLs != nil)
	onlyForA2A("max_turns", entry.MaxTurns != nil)
	onlyForA2A("require_task", entry.RequireTask)

	rules := a2a.Rules{Tenants: entry.Tenants, MaxTurns: *cmp.Or(entry.MaxTurns, new(defaultMaxTurns)), RequireTask: entry.RequireTask}
	d.require(rules.MaxTurns > 0, key+".max_turns", "must be at least 1")
	for i, text := range entry.PartURLs {
		if allowed, err := a2a.ParseAllowedURL(text); d.check(fmt.Sprintf("%s.part_urls[%d]", key, i), err) {
			rules.PartURLs = append(rules.PartURLs, allowed)
		}
	}
	return rules
}
