package config

import (
	"cmp"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

// mcpEntry is the keys of a route that only MCP has.
type mcpEntry struct {
	Origins        []string `yaml:"origins"`
	MaxRounds      *Count   `yaml:"max_rounds"`
	InputTimeout   Duration `yaml:"input_timeout"`
	ListenIdle     Duration `yaml:"listen_idle"`
	ListenLifetime Duration `yaml:"listen_lifetime"`
	Sessions       *Count   `yaml:"sessions"`
	SessionIdle    Duration `yaml:"session_idle"`
}

func (d *document) mcpProtocol(key, kind string, entry mcpEntry) mcp.Protocol {
	for _, k := range []struct {
		name  string
		given bool
	}{
		{"origins", entry.Origins != nil}, {"max_rounds", entry.MaxRounds != nil}, {"input_timeout", entry.InputTimeout.Duration > 0},
		{"listen_idle", entry.ListenIdle.Duration > 0}, {"listen_lifetime", entry.ListenLifetime.Duration > 0},
		{"sessions", entry.Sessions != nil}, {"session_idle", entry.SessionIdle.Duration > 0},
	} {
		d.require(!k.given || kind == "mcp", key+"."+k.name, "is only for mcp routes")
	}
	p := mcp.Protocol{
		MaxRounds:      entry.MaxRounds.or(10),
		InputTimeout:   cmp.Or(entry.InputTimeout.Duration, time.Hour),
		ListenIdle:     cmp.Or(entry.ListenIdle.Duration, time.Hour),
		ListenLifetime: cmp.Or(entry.ListenLifetime.Duration, day),
		Sessions:       entry.Sessions.or(20000),
		SessionIdle:    cmp.Or(entry.SessionIdle.Duration, 30*time.Minute),
	}
	d.require(p.MaxRounds > 0, key+".max_rounds", "must be at least 1")
	d.require(p.Sessions > 0, key+".sessions", "must be at least 1")
	for key, text := range items(key+".origins", entry.Origins) {
		if origin, err := mcp.ParseOrigin(text); d.check(key, err) {
			p.Origins = append(p.Origins, origin)
		}
	}
	return p
}
