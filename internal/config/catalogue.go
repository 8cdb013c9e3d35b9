package config

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

const defaultPoll = 30 * time.Second

// defaultStrongAuth has the published values of acr that mean several factors, or resistance to phishing, and the plain word for the first.
var defaultStrongAuth = []string{
	"mfa", "phr", "phrh", "https://refeds.org/profile/mfa", "http://schemas.openid.net/pape/policies/2007/06/multi-factor", "urn:openbanking:psd2:sca",
}

type classEntry struct {
	Level  string `yaml:"level"`
	Impact string `yaml:"impact"`
}

type catalogueEntry struct {
	Tools  string   `yaml:"tools"`
	Pins   string   `yaml:"pins"`
	Poll   Duration `yaml:"poll"`
	Closed bool     `yaml:"closed"`

	StrongAuth []string `yaml:"strong_auth"`
}

// A Catalogue is one MCP route's.
type Catalogue struct {
	// Entries is nil without a file that classes the tools.
	Entries []ToolClass
	// Hints are filed under the names and patterns of the entries that give any.
	Hints map[string]*settings.Hints
	// Closed refuses what is not listed. PinFile may be empty only without it.
	Closed  bool
	PinFile string
	Poll    time.Duration
}

// A ToolClass says the same of each of some tools.
type ToolClass struct {
	// Tools are exact names, and patterns.
	Tools []string
	call.Class
	LongRunning  bool
	Bind         call.Bindings
	For          Audience
	StockClients bool
	AlwaysListed bool
}

// An Audience has the values that each of a caller's attributes may take. With none, any will do.
type Audience struct {
	Channels          []string `yaml:"channels" json:",omitzero"`
	UserTypes         []string `yaml:"user_types" json:",omitzero"`
	Roles             []string `yaml:"roles" json:",omitzero"`
	Branches          []string `yaml:"branches" json:",omitzero"`
	DataScopes        []string `yaml:"data_scopes" json:",omitzero"`
	Systems           []string `yaml:"systems" json:",omitzero"`
	ComplianceRatings []string `yaml:"compliance_ratings" json:",omitzero"`
	AuthStrengths     []string `yaml:"auth_strengths" json:",omitzero"`
}

// Catalogues holds those of MCP routes, by path.
type Catalogues map[string]Catalogue

// LoadUpstreams fills in only what it takes to compare servers with their pins, so it needs none of the gateway's keys but that of the context.
func LoadUpstreams(path string) (*Gateway, error) {
	file := gatewayFile{Ledger: ledgerEntry{Settings: DefaultLedger}}
	d, err := load(path, &file)
	if err != nil {
		return nil, err
	}
	g := &Gateway{Routes: d.routes(file.Routes, file.Dev), Catalogues: d.catalogues(file.Routes, file.Dev), Voucher: d.upstreamContext("upstream_context", file.Context)}
	g.file, g.Dev, g.Ledger.LedgerSettings = file, file.Dev, file.Ledger.Settings
	if entry := file.Services.Dispatch; isGiven(entry) {
		g.Services.Dispatch = d.dispatch("services.dispatch", entry, g)
	}
	if entry := file.Services.Payments; isGiven(entry) {
		g.Services.Payments = &Payments{Base: d.base("services.payments", entry.URL, d.listener("services.payments", entry.Listen, entry.TLS, g.Dev))}
	}
	if entry := file.Services.Assets; isGiven(entry) {
		g.Services.Assets = &Assets{Base: d.base("services.assets", entry.URL, d.listener("services.assets", entry.Listen, entry.TLS, g.Dev))}
	}
	g.RouteKeys, g.Partners = d.takeTLCPKeys(), map[string]*settings.Partner{}
	for _, app := range file.Apps {
		g.Partners[app.ID] = &settings.Partner{Tenants: app.Tenants}
	}
	return g, d.err()
}

// routeClass covers all that a route serves, except for MCP tools.
func (d *document) routeClass(key string, entry routeEntry, dev bool) call.Class {
	if entry.Class == nil {
		d.require(dev || entry.Kind == "mcp", key, "is needed outside development, such as {level: A2, impact: L1}")
		return call.Class{}
	}
	return d.class(key, *entry.Class)
}

func (d *document) class(key string, entry classEntry) call.Class {
	return call.Class{
		Level:  word(d, key+".level", entry.Level, call.Public, call.AccountData),
		Impact: word(d, key+".impact", entry.Impact, call.Read, call.Draft, call.Intent, call.Binding),
	}
}

// word returns the choice that was given, in either case.
func word[Word ~string](d *document, key, given string, choices ...Word) Word {
	i := slices.IndexFunc(choices, func(choice Word) bool { return strings.EqualFold(string(choice), given) })
	d.require(i >= 0, key, "must be one of %v", choices)
	return choices[max(i, 0)]
}

func (d *document) catalogues(routes []routeEntry, dev bool) Catalogues {
	catalogues := Catalogues{}
	for i, route := range routes {
		key, entry := fmt.Sprintf("routes[%d].catalogue", i), route.Catalogue
		if entry == nil {
			d.require(dev || route.Kind != "mcp", key, "is needed outside development, to class and pin the tools")
			if route.Servers != nil { // its lists come from the catalogue's polls
				catalogues[route.Path] = Catalogue{Entries: []ToolClass{}, Poll: defaultPoll}
			}
			continue
		}
		d.require(route.Kind == "mcp", key, "is only for mcp routes; others have a class")
		c := Catalogue{Closed: entry.Closed || !dev, PinFile: d.resolve(entry.Pins), Poll: cmp.Or(entry.Poll.Duration, defaultPoll)}
		d.require(entry.Pins != "" || !c.Closed, key+".pins", `is needed: it is the file that "qifeng tools pin" writes`)
		if found, err := os.Stat(c.PinFile); err == nil && route.Servers != nil {
			d.require(found.IsDir(), key+".pins", "must be a folder on a route with servers; move a server's file into it as NAME.json")
		}
		for other, earlier := range catalogues {
			d.require(c.PinFile == "" || earlier.PinFile != c.PinFile, key+".pins", "is the file of %s already", other)
		}
		strong := entry.StrongAuth
		if strong == nil {
			strong = defaultStrongAuth
		}
		d.require(!slices.Contains(strong, ""), key+".strong_auth", "has an empty value, which would make every caller's authentication strong")
		if d.require(entry.Tools != "", key+".tools", "is needed: it is the file, or the folder of files, that classes them") {
			d.check(key+".tools", c.readTools(d.resolve(entry.Tools), strong, route.Search != nil))
		}
		catalogues[route.Path] = c
	}
	return catalogues
}
