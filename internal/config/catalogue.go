package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

const defaultPoll = 30 * time.Second

type classEntry struct {
	Level  string `yaml:"level"`
	Impact string `yaml:"impact"`
}

type catalogueEntry struct {
	Tools  string   `yaml:"tools"`
	Pins   string   `yaml:"pins"`
	Poll   Duration `yaml:"poll"`
	Closed bool     `yaml:"closed"`
}

type toolsFile struct {
	Catalogue []toolsEntry `yaml:"catalogue"`
}

type toolsEntry struct {
	Tools        []string      `yaml:"tools"`
	Class        classEntry    `yaml:"class"`
	LongRunning  bool          `yaml:"long_running"`
	Bind         toolBindEntry `yaml:"bind"`
	For          Audience      `yaml:"for"`
	StockClients bool          `yaml:"stock_clients"`
}

// A Catalogue is one MCP route's.
type Catalogue struct {
	// Entries is nil without a file that classes the tools.
	Entries []ToolClass
	// Closed refuses what is not listed. PinFile may be empty only without it.
	Closed  bool
	PinFile string
	Poll    time.Duration
}

// A ToolClass says the same of each of some tools.
type ToolClass struct {
	Tools []string
	call.Class
	LongRunning  bool
	Bind         call.Bindings
	For          Audience
	StockClients bool
}

// An Audience has the values that each of a caller's attributes may take. With none, any will do.
type Audience struct {
	Channels   []string `yaml:"channels"`
	UserTypes  []string `yaml:"user_types"`
	Roles      []string `yaml:"roles"`
	Branches   []string `yaml:"branches"`
	DataScopes []string `yaml:"data_scopes"`
}

// Catalogues holds those of MCP routes, by path.
type Catalogues map[string]Catalogue

// LoadUpstreams fills in only what it takes to compare servers with their pins, so it needs none of the gateway's keys but that of the context.
func LoadUpstreams(path string) (*Gateway, error) {
	var file gatewayFile
	d, err := load(path, &file)
	if err != nil {
		return nil, err
	}
	g := &Gateway{Routes: d.routes(file.Routes, file.Dev), Catalogues: d.catalogues(file.Routes, file.Dev), Voucher: d.upstreamContext("upstream_context", file.Context)}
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
			continue
		}
		d.require(route.Kind == "mcp", key, "is only for mcp routes; others have a class")
		c := Catalogue{Closed: entry.Closed || !dev, PinFile: d.resolve(entry.Pins), Poll: cmp.Or(entry.Poll.Duration, defaultPoll)}
		d.require(entry.Pins != "" || !c.Closed, key+".pins", `is needed: it is the file that "qifeng tools pin" writes`)
		for other, earlier := range catalogues {
			d.require(c.PinFile == "" || earlier.PinFile != c.PinFile, key+".pins", "is the file of %s already", other)
		}
		if d.require(entry.Tools != "", key+".tools", "is needed: it is the file that classes them") {
			var err error
			c.Entries, err = loadClasses(d.resolve(entry.Tools))
			d.check(key+".tools", err)
		}
		catalogues[route.Path] = c
	}
	return catalogues
}

func loadClasses(path string) ([]ToolClass, error) {
	var file toolsFile
	d, err := load(path, &file)
	if err != nil {
		return nil, err
	}
	entries, listed := make([]ToolClass, len(file.Catalogue)), map[string]int{}
	for i, entry := range file.Catalogue {
		key := fmt.Sprintf("catalogue[%d]", i)
		d.require(len(entry.Tools) > 0, key+".tools", "must list at least one name")
		for _, name := range entry.Tools {
			other, repeated := listed[name]
			d.require(!repeated, key+".tools", "%q is in catalogue[%d] already", name, other)
			d.require(name != "" && name == strings.TrimSpace(name) && !strings.Contains(name, "*"), key+".tools", "%q is not a tool's exact name", name)
			listed[name] = i
		}
		entries[i] = d.toolClass(key, entry)
	}
	return entries, d.err()
}

func (d *document) toolClass(key string, entry toolsEntry) ToolClass {
	class := ToolClass{entry.Tools, d.class(key+".class", entry.Class), entry.LongRunning, d.toolBindings(key+".bind", entry.Bind), entry.For, false}
	class.StockClients = d.opens(key, entry.StockClients, class.Class)
	for field, given := range reflect.ValueOf(entry.For).Fields() {
		values := given.Interface().([]string)
		d.require(values == nil || len(values) > 0 && !slices.Contains(values, ""), key+".for."+field.Tag.Get("yaml"), "must list its values, or be left out to allow any")
	}
	return class
}
