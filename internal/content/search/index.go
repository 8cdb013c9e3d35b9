// Package search finds the few tools that a request needs, among those that a caller may see.
//
// Tools share nothing in an Index: no dictionary, no posting list and no statistic. A search reads the visible tools and no
// others, so its cost depends on their number alone, and a hidden tool cannot change what it returns.
// docs/reviewers/search.md has the method and the figures.
package search

import (
	"hash/maphash"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
)

// So many views are kept, of up to so many tools. That is 30 MiB at most.
const keptViews, longestKeptView = 256, 5000

// A Tool is what is known of one tool.
type Tool struct {
	Name string
	// Definition is the tool as MCP lists it. What cannot be read of it is left out. It is kept, so the caller must not change it.
	Definition []byte
	// Again, if it is set, gives the definition to the few searches that read one, and Definition is then not kept.
	Again func() []byte
	// Domain, Aliases and Examples are the catalogue's.
	Domain   string
	Aliases  []string
	Examples []string
}

// Options are what a bank may configure. The zero value searches with the starter glossary and no model.
type Options struct {
	Glossary   *Glossary
	Embeddings *Endpoint
	Rerank     *Endpoint
}

// An Index holds tools for searching. Any goroutine may use it.
type Index struct {
	mu      sync.RWMutex
	entries map[string]*entry
	setup   setup
	seed    maphash.Seed
	views   *lru.Cache[uint64, view] // by the hash of their names, and emptied by any change of a tool
}

// A view is the entries that some names have.
type view struct {
	names   []string
	entries []*entry
}

// A setup is the working parts that Options ask for.
type setup struct {
	glossary *Glossary
	embedder *embedder
	reranker *client
}

// New returns an empty Index.
func New(options Options) *Index {
	x := &Index{entries: map[string]*entry{}, seed: maphash.MakeSeed()}
	x.views, _ = lru.New[uint64, view](keptViews) // which fails only for a size below 1
	x.Configure(options)
	return x
}

// Configure replaces the options. It keeps the tools, and their embeddings if the endpoint's URL and model are the same.
func (x *Index) Configure(options Options) {
	next := setup{glossary: options.Glossary}
	if next.glossary == nil {
		next.glossary = starter()
	}
	if options.Rerank != nil {
		next.reranker = newClient(*options.Rerank)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if options.Embeddings != nil {
		next.embedder = newEmbedder(*options.Embeddings, x.setup.embedder)
	}
	x.setup.close()
	x.setup = next
}

// Close ends the work in the background. Searches still get answers.
func (x *Index) Close() {
	x.mu.RLock()
	defer x.mu.RUnlock()
	x.setup.close()
}

func (s setup) close() {
	if s.embedder != nil {
		s.embedder.close()
	}
	if s.reranker != nil {
		s.reranker.http.CloseIdleConnections()
	}
}

// Put adds a tool, or replaces the one of its name. Calls from several goroutines do their work side by side.
func (x *Index) Put(tool Tool) {
	e := newEntry(tool)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.entries[tool.Name] = e
	x.views.Purge()
}

// Remove forgets a tool, if it is there.
func (x *Index) Remove(name string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.entries, name)
	x.views.Purge()
}

// Len returns the number of tools, hidden or not. It is for operators.
func (x *Index) Len() int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return len(x.entries)
}

// view returns the named tools, each once, as they are at one moment. It is all that a search learns of the Index.
// The result must not be changed.
func (x *Index) view(names []string) ([]*entry, setup) {
	var hash maphash.Hash
	hash.SetSeed(x.seed)
	for _, name := range names {
		_, _ = hash.WriteString(name)
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	if kept, ok := x.views.Get(hash.Sum64()); ok && slices.Equal(kept.names, names) {
		return kept.entries, x.setup
	}
	visible, seen := make([]*entry, 0, len(names)), make(map[*entry]bool, len(names))
	for _, name := range names {
		if e := x.entries[name]; e != nil && !seen[e] {
			visible, seen[e] = append(visible, e), true
		}
	}
	if len(names) <= longestKeptView {
		x.views.Add(hash.Sum64(), view{slices.Clone(names), visible})
	}
	return visible, x.setup
}
