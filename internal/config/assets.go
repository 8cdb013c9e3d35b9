package config

import (
	"crypto/tls"
	"net/url"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// AssetsPath is the registry's MCP endpoint.
const AssetsPath = "/mcp"

// Assets sets up the registry of skills, procedures and knowledge.
type Assets struct {
	Listener
	Base *url.URL
	*Directory
	SessionKey      asset.SessionKey
	SessionLifetime time.Duration
	// Grace is how long expired knowledge still loads.
	Grace time.Duration
	// Evaluator is a command and its arguments, which run in Folder.
	Evaluator []string
	Folder    string
	// Webhook, if set, tells owners of what has fallen due.
	Webhook    *url.URL
	WebhookTLS *tls.Config
}

type assetsEntry struct {
	Listen          string        `yaml:"listen"`
	URL             string        `yaml:"url"`
	TLS             *keyPairEntry `yaml:"tls"`
	Directory       string        `yaml:"directory"`
	SessionLifetime Duration      `yaml:"session_lifetime"`
	Grace           Duration      `yaml:"grace"`
	Evaluator       []string      `yaml:"evaluator"`
	Webhook         webhookEntry  `yaml:"webhook"`
}

func (d *document) assets(key string, entry assetsEntry, g *Gateway) *Assets {
	s := &Assets{
		Listener: d.listener(key, entry.Listen, entry.TLS, g.Dev), Evaluator: entry.Evaluator, Folder: d.resolve("."),
		SessionLifetime: d.atMost(key+".session_lifetime", entry.SessionLifetime, 8*time.Hour, 7*day), Grace: d.atMost(key+".grace", entry.Grace, 14*day, 365*day),
	}
	s.Base = d.base(key, entry.URL, s.Listener)
	if d.require(g.Voucher != nil && (g.Dev || g.file.Context.Key == ""), key, "needs upstream_context.master_key, by which it learns who is calling, and the gateway knows its sessions") {
		s.SessionKey = asset.SessionKey(g.Voucher(asset.KeyName))
	}
	if entry.Webhook.URL != "" {
		s.Webhook, s.WebhookTLS = d.upstreamURL(key+".webhook.url", entry.Webhook.URL, entry.Webhook.TLS, key+".webhook.tls", g.Dev)
	}
	if d.require(entry.Directory != "", key+".directory", "is needed: it is the file that lists the applications") {
		var err error
		s.Directory, err = loadDirectory(d.resolve(entry.Directory), g.file.Apps)
		d.check(key+".directory", err)
	}
	d.claimMCPRoutes(s.Base, AssetsPath, call.Assets, "an asset is given as it was reviewed, and has a digest", g)
	return s
}
