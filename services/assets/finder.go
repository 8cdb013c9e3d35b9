package assets

import (
	"context"
	"encoding/json"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/qifeng-gateway/qifeng/internal/content/search"
	"github.com/qifeng-gateway/qifeng/services/assets/pack"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

const maxIndexed = 200000

// A finder is the tool search, over assets. They share nothing in its index, so what a session may not see cannot change what it finds.
type finder struct {
	index *search.Index
	names *lru.Cache[string, string] // in the index, by version and digest
}

func newFinder() *finder {
	f := &finder{index: search.New(search.Options{})}
	f.names, _ = lru.NewWithEvict(maxIndexed, func(_, name string) { f.index.Remove(name) }) // which fails only for a size below 1
	return f
}

func (f *finder) nameOf(h *pack.Header) string {
	key := contentKey(h.Version)
	name, indexed := f.names.Get(key)
	if !indexed {
		name = h.Name() + "." + database.Digest(key)
		definition, _ := json.Marshal(map[string]string{"name": h.Name(), "description": h.Description}) // it is plain data
		f.index.Put(search.Tool{Name: name, Definition: definition})
		f.names.Add(key, name)
	}
	return name
}

// find ranks the candidates, the best first.
func (f *finder) find(ctx context.Context, candidates []*pack.Header, query string, limit int) (found []*pack.Header, _ error) {
	request, named := search.Request{Query: query, Limit: limit}, make(map[string]*pack.Header, len(candidates))
	for _, h := range candidates {
		name := f.nameOf(h)
		request.Visible, named[name] = append(request.Visible, name), h
	}
	result, err := f.index.Search(ctx, request)
	if err != nil {
		return nil, refusal{"bad_request", err.Error()}
	}
	for _, hit := range result.Hits {
		found = append(found, named[hit.Name])
	}
	return found, nil
}
