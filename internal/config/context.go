package config

import (
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
)

type contextEntry struct {
	MasterKey string `yaml:"master_key"`
	Key       string `yaml:"key"`
}

// upstreamContext reads the section at key. It returns nil if there is none.
func (d *document) upstreamContext(key string, entry *contextEntry) upstreamctx.Keyring {
	switch {
	case entry == nil:
	case entry.Key == "":
		if master := readKey(d, key+".master_key", entry.MasterKey, keyfile.Secret[upstreamctx.MasterKey]); master != nil {
			return master.For
		}
	case d.require(entry.MasterKey == "", key+".key", "is not used with master_key; leave it out"):
		if only := readKey(d, key+".key", entry.Key, keyfile.Secret[upstreamctx.Key]); only != nil {
			return func(string) upstreamctx.Key { return *only }
		}
	}
	return nil
}

// checkContextKey keeps two hosts from having one key. It is apart from the
// section, so that the commands which pin work with a config that is yet to be upgraded.
func (d *document) checkContextKey(entry *contextEntry, routes call.Routes, dev bool) {
	var hosts []string
	for _, route := range routes {
		for _, server := range route.Upstreams() {
			if server.Upstream != nil && server.Class.Impact != call.Binding { // which is never called
				hosts = append(hosts, envelope.Authority(server.Upstream.Host))
			}
		}
	}
	hosts = slices.Compact(slices.Sorted(slices.Values(hosts)))
	d.require(dev || entry == nil || entry.Key == "" || len(hosts) < 2, "upstream_context.key",
		`would let each of %s forge callers to the others; give a new master_key in its place, and each host its own key from "qifeng key derive"`, strings.Join(hosts, ", "))
}
