// Package search finds the few tools that a request needs, among those that a caller may see.
//
// Tools share nothing in an Index: no dictionary, no posting list and no statistic. A search reads the visible tools and no
// others, so its cost depends on their number alone, and a hidden tool cannot change what it returns.
// docs/reviewers/search.md has the method and the figures.
package search

import "sync"

// A Tool is what is known of one tool.
type Tool struct {
	Name string
	// Definition is the tool as MCP lists it. What cannot be read of it is left out. It is kept, so the caller must not change it.
	Definition []byte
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
	options Options
}

// New returns an empty Index.
func New(options Options) *Index {
	return &Index{entries: map[string]*entry{}, options: options}
}

// Configure replaces the options, and keeps the tools.
func (x *Index) Configure(options Options) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.options = options
}

// Close ends the work in the background. Searches still get answers.
func (x *Index) Close() {}

// Put adds a tool, or replaces the one of its name. Calls from several goroutines do their work side by side.
func (x *Index) Put(tool Tool) {
	e := newEntry(tool)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.entries[tool.Name] = e
}

// Remove forgets a tool, if it is there.
func (x *Index) Remove(name string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.entries, name)
}

// Len returns the number of tools, hidden or not. It is for operators.
func (x *Index) Len() int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return len(x.entries)
}
