package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// The limits of a search.
const (
	DefaultLimit = 15
	MaxLimit     = 50
	MaxQuery     = 4 << 10 // bytes
	retrieved    = 100     // candidates for the last ranking
)

// The errors of a search. Their text is fit for the caller, and quotes nothing of the query.
var (
	ErrEmptyQuery = errors.New("the query is empty: say in a few words what you want to do")
	ErrLongQuery  = fmt.Errorf("the query is over %d bytes: say in a few sentences what you want to do", MaxQuery)
	ErrLimit      = fmt.Errorf("the limit must be from 1 to %d", MaxLimit)
)

// A Request is one search.
type Request struct {
	Query string
	// Limit is DefaultLimit if it is zero.
	Limit int
	// Visible names the tools that the caller may see, in any order. Names that the Index lacks are ignored.
	Visible []string
	// Explain asks for each hit's reasons.
	Explain bool
}

// A Result is the answer to a Request.
type Result struct {
	// Hits are the best first.
	Hits   []Hit
	Counts Counts
	// Parts are the things that the query asks for. They hold its words, so they must not be logged.
	Parts []Part
	// Failures has the endpoints that failed, without which the hits were found.
	Failures []Failure
}

// A Hit is a tool that was found.
type Hit struct {
	Name  string  `json:"name"`
	Score float64 `json:"score"`
	// Why has a phrase for each reason, if the Request asked for them.
	Why []string `json:"why,omitempty"`
}

// Counts are the tools at each stage.
type Counts struct {
	Visible   int `json:"visible"`
	Matched   int `json:"matched"`  // share a term with the query or its expansions
	Embedded  int `json:"embedded"` // were compared with the query by their embeddings
	Retrieved int `json:"retrieved"`
	Reranked  int `json:"reranked"` // were scored by the rerank endpoint
	Returned  int `json:"returned"`
}

// A Part is one thing that a query asks for, as it was read.
type Part struct {
	// Words are what is left without names, numbers, IDs and filler.
	Words []string `json:"words"`
	// Expansions are what the glossary adds to them.
	Expansions []string `json:"expansions,omitempty"`
}

// A Failure is an endpoint that a search had to do without.
type Failure struct {
	// Endpoint is "embeddings" or "rerank".
	Endpoint string
	// Err is for operators. It may name the endpoint's address, and never quotes the query or an answer.
	Err error
}

// Note says what happened in words that are fit for the caller.
func (f Failure) Note() string {
	return "The " + f.Endpoint + " endpoint was not available, so the embedded search answered in its place."
}

// Search ranks the visible tools for a query. It fails only for a bad Request, or when ctx ends.
func (x *Index) Search(ctx context.Context, r Request) (*Result, error) {
	switch {
	case len(r.Query) > MaxQuery:
		return nil, ErrLongQuery
	case strings.TrimSpace(fold(r.Query)) == "":
		return nil, ErrEmptyQuery
	case r.Limit < 0 || r.Limit > MaxLimit:
		return nil, ErrLimit
	}
	visible, setup := x.view(r.Visible)
	q := readQuery(r.Query, setup.glossary)
	result := &Result{Counts: Counts{Visible: len(visible)}}
	for _, p := range q.parts {
		result.Parts = append(result.Parts, p.Part)
	}

	d := desks.Get().(*desk)
	defer d.release()
	byWords, matched := ranking(visible, q.score(d, visible))
	best, byMeaning := byWords, []candidate(nil)
	if setup.embedder != nil && len(visible) > 0 {
		if scores, err := setup.embedder.score(ctx, r.Query, visible); err != nil {
			result.Failures = append(result.Failures, Failure{"embeddings", err})
		} else {
			byMeaning, _ = ranking(visible, scores)
			best, result.Counts.Embedded = fuse(visible, byWords, byMeaning), len(visible)
		}
	}
	result.Counts.Matched, result.Counts.Retrieved = matched, len(best)

	var reranked []candidate
	if setup.reranker != nil && len(best) > 0 {
		var err error
		if reranked, err = setup.reranker.rerank(ctx, r.Query, best); err != nil {
			result.Failures = append(result.Failures, Failure{"rerank", err})
		} else {
			best, result.Counts.Reranked = reranked, len(best)
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	for _, c := range best[:min(len(best), cmp.Or(r.Limit, DefaultLimit))] {
		hit := Hit{Name: c.Name, Score: math.Round(float64(c.score)*1e4) / 1e4}
		if r.Explain {
			hit.Why = slices.Concat(q.reasons(c), rankIn(byMeaning, c, "embeddings"), rankIn(reranked, c, "the rerank endpoint"))
		}
		result.Hits = append(result.Hits, hit)
	}
	result.Counts.Returned = len(result.Hits)
	return result, nil
}
