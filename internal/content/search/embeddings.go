package search

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	batchSize    = 32
	batchTimeout = 30 * time.Second
	maxFetches   = 4 // that run at once, each for the tools of one search
	// maxEmbeddedParts bounds the parts of a query that are embedded beside the whole.
	maxEmbeddedParts = 8
)

var errPending = errors.New("the tools' embeddings are still being fetched")

// An embedder compares queries with tools by an OpenAI-compatible endpoint. It fetches a tool's vector when a search first needs it.
type embedder struct {
	*client
	cache *vectorCache
	ctx   context.Context // of the fetches, which outlast the search that began them
	stop  context.CancelFunc

	mu      sync.Mutex
	fetches map[*entry]*fetch
	running int
}

// A fetch gets the vectors of some tools.
type fetch struct {
	done     chan struct{}
	err      error
	deadline time.Time // after which no search waits for it
}

func newEmbedder(endpoint Endpoint, previous *embedder) *embedder {
	e := &embedder{client: newClient(endpoint), fetches: map[*entry]*fetch{}}
	if previous != nil && previous.URL == e.URL && previous.Model == e.Model {
		e.cache = previous.cache
	} else {
		e.cache = newVectorCache(cacheBytes)
	}
	e.ctx, e.stop = context.WithCancel(context.Background())
	return e
}

func (e *embedder) close() {
	e.stop()
	e.http.CloseIdleConnections()
}

// score returns how near each visible tool is to the query, or to a part of it. It scores all or none: otherwise a ranking
// would depend on which vectors other callers had left in the cache.
func (e *embedder) score(ctx context.Context, query string, visible []*entry) ([]float32, error) {
	masked, err := mask(query)
	if err != nil {
		return nil, err
	}
	texts := []string{clip(masked, maxSummary)}
	if parts := split(masked); len(parts) > 1 {
		for _, p := range parts[:min(len(parts), maxEmbeddedParts)] {
			texts = append(texts, clip(p, maxSummary))
		}
	}
	deadline := time.Now().Add(e.Timeout)
	asked, err := e.embed(ctx, e.ask, texts)
	if err != nil {
		return nil, err
	} else if room := e.cache.fit(len(asked[0].values)); len(visible) > room {
		return nil, fmt.Errorf("the caller sees %d tools, and the cache holds the embeddings of %d", len(visible), room)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	vectors, err := e.vectors(ctx, visible)
	if err != nil {
		return nil, err
	}
	scores := make([]float32, len(visible))
	for tool, v := range vectors {
		if len(v.values) != len(asked[0].values) {
			return nil, errors.New("its vectors differ in length")
		}
		for _, a := range asked {
			scores[tool] = max(scores[tool], a.cosine(v))
		}
	}
	return scores, nil
}

// vectors returns the vector of each tool, and waits for those that must be fetched.
func (e *embedder) vectors(ctx context.Context, tools []*entry) ([]vector, error) {
	vectors, missing := e.cache.get(tools)
	if len(missing) == 0 {
		return vectors, nil
	}
	for f := range e.fetch(missing) {
		select {
		case <-f.done:
			if f.err != nil {
				return nil, f.err
			}
		case <-time.After(time.Until(f.deadline)):
			return nil, errPending
		case <-ctx.Done():
			return nil, errPending
		}
	}
	if vectors, missing = e.cache.get(tools); len(missing) > 0 {
		return nil, errPending
	}
	return vectors, nil
}

// fetch returns the fetches that cover some tools, and begins one for the rest if there is room.
func (e *embedder) fetch(tools []*entry) map[*fetch]bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	covering := map[*fetch]bool{}
	tools = slices.DeleteFunc(tools, func(tool *entry) bool {
		f := e.fetches[tool]
		if f != nil {
			covering[f] = true
		}
		return f != nil
	})
	if len(tools) == 0 || e.running == maxFetches {
		return covering
	}
	f := &fetch{done: make(chan struct{}), deadline: time.Now().Add(e.Timeout)}
	for _, tool := range tools {
		e.fetches[tool] = f
	}
	e.running++
	covering[f] = true
	go func() {
		defer close(f.done)
		f.err = e.fetchInBatches(tools)
		e.mu.Lock()
		defer e.mu.Unlock()
		e.running--
		for _, tool := range tools {
			delete(e.fetches, tool)
		}
	}()
	return covering
}

// fetchInBatches halves its batches for a server that takes fewer texts at once.
func (e *embedder) fetchInBatches(tools []*entry) error {
	for size := batchSize; len(tools) > 0; {
		batch := tools[:min(len(tools), size)]
		texts := make([]string, len(batch))
		for i, tool := range batch {
			texts[i] = tool.summary()
		}
		ctx, cancel := context.WithTimeout(e.ctx, batchTimeout)
		vectors, err := e.embed(ctx, e.post, texts)
		cancel()
		switch status, _ := errors.AsType[refusal](err); {
		case err == nil:
			e.cache.add(batch, vectors)
			tools = tools[len(batch):]
		case len(batch) > 1 && slices.Contains([]refusal{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}, status):
			size = len(batch) / 2
		default:
			return err
		}
	}
	return nil
}

func (e *embedder) embed(ctx context.Context, send func(ctx context.Context, request, answer any) error, texts []string) ([]vector, error) {
	var answer struct {
		Data []struct {
			Index     int       `json:"index"`
			Embedding []float32 `json:"embedding"`
		} `json:"data"`
	}
	if err := send(ctx, map[string]any{"model": e.Model, "input": texts, "encoding_format": "float"}, &answer); err != nil {
		return nil, err
	}
	vectors := make([]vector, len(texts))
	for _, d := range answer.Data {
		if 0 <= d.Index && d.Index < len(vectors) && len(d.Embedding) <= maxDimensions {
			vectors[d.Index] = newVector(d.Embedding)
		}
	}
	if slices.ContainsFunc(vectors, func(v vector) bool { return len(v.values) == 0 || len(v.values) != len(vectors[0].values) }) {
		return nil, fmt.Errorf("its answer lacks a vector for each text, all of one length up to %d", maxDimensions)
	}
	return vectors, nil
}
