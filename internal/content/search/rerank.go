package search

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
)

// rerank orders candidates by a model's scores. It speaks the /rerank that Cohere, Jina, vLLM and llama.cpp have in common.
func (c *client) rerank(ctx context.Context, query string, candidates []candidate) ([]candidate, error) {
	masked, err := mask(query)
	if err != nil {
		return nil, err
	}
	var answer struct {
		Results []struct {
			Index *int     `json:"index"`
			Score *float32 `json:"relevance_score"`
		} `json:"results"`
	}
	documents := make([]string, len(candidates))
	for i, candidate := range candidates {
		documents[i] = candidate.summary()
	}
	request := map[string]any{"model": c.Model, "query": masked, "documents": documents, "top_n": len(documents)}
	if err := c.ask(ctx, request, &answer); err != nil {
		return nil, err
	} else if len(answer.Results) == 0 {
		return nil, errors.New("its answer has no results")
	}
	ranked, scored := slices.Clone(candidates), make([]bool, len(candidates))
	for _, r := range answer.Results {
		if r.Index == nil || r.Score == nil || *r.Index < 0 || *r.Index >= len(ranked) || scored[*r.Index] {
			return nil, errors.New("its results do not each have a score and the index of another document")
		}
		ranked[*r.Index].score, scored[*r.Index] = *r.Score, true
	}
	// Some servers return only their best few. The rest follow those, in the order that they had.
	var lowest float32 = math.MaxFloat32
	var first, rest []candidate
	for i, candidate := range ranked {
		if scored[i] {
			first, lowest = append(first, candidate), min(lowest, candidate.score)
		} else {
			rest = append(rest, candidate)
		}
	}
	slices.SortStableFunc(first, func(a, b candidate) int { return cmp.Compare(b.score, a.score) })
	for i := range rest {
		rest[i].score = min(lowest, 0)
	}
	return append(first, rest...), nil
}
