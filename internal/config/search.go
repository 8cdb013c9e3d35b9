package config

import (
	"crypto/tls"
	"fmt"
	"time"
)

const defaultModelTimeout = 2 * time.Second

// A Search is one MCP route's. Either model may be nil.
type Search struct {
	// Glossaries are the bank's own files.
	Glossaries         []string
	Embeddings, Rerank *Model
}

// A Model is an endpoint that a search consults.
type Model struct {
	URL, Name, Token string
	Timeout          time.Duration
	TLS              *tls.Config // nil for the system's roots
}

type searchEntry struct {
	Glossaries []string    `yaml:"glossaries"`
	Embeddings *modelEntry `yaml:"embeddings"`
	Rerank     *modelEntry `yaml:"rerank"`
}

type modelEntry struct {
	URL       string    `yaml:"url"`
	Model     string    `yaml:"model"`
	TokenFile string    `yaml:"token_file"`
	TokenEnv  string    `yaml:"token_env"`
	Timeout   Duration  `yaml:"timeout"`
	TLS       *tlsEntry `yaml:"tls"`
}

func (d *document) searches(routes []routeEntry) map[string]*Search {
	searches := map[string]*Search{}
	for i, route := range routes {
		key, entry := fmt.Sprintf("routes[%d].search", i), route.Search
		if entry == nil {
			continue
		}
		d.require(route.Kind == "mcp" && route.Catalogue != nil, key, "is only for an mcp route with a catalogue, which says who may find each tool")
		search := &Search{Embeddings: d.model(key+".embeddings", entry.Embeddings), Rerank: d.model(key+".rerank", entry.Rerank)}
		for _, file := range entry.Glossaries {
			search.Glossaries = append(search.Glossaries, d.resolve(file))
		}
		searches[route.Path] = search
	}
	return searches
}

func (d *document) model(key string, entry *modelEntry) *Model {
	if entry == nil {
		return nil
	}
	endpoint, err := ParseEndpoint(entry.URL)
	if !d.check(key+".url", err) {
		return nil
	}
	d.require(Protected(endpoint), key+".url", "must be https, unless it is on loopback")
	d.require(len(endpoint.Path) > 1, key+".url", "must be the whole URL, such as https://models.bank.example/v1/embeddings or …/v1/rerank")
	model := &Model{
		URL: endpoint.String(), Name: entry.Model, Token: d.optionalSecret(key+".token", "token", entry.TokenFile, entry.TokenEnv),
		Timeout: d.atMost(key+".timeout", entry.Timeout, defaultModelTimeout, time.Minute),
	}
	if entry.TLS != nil && d.require(endpoint.Scheme == "https", key+".tls", "is not used with an http:// URL") {
		model.TLS = d.clientTLS(key+".tls", entry.TLS)
	}
	return model
}
