package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"
)

// The limits of a search.
const (
	DefaultLimit = 15
	MaxLimit     = 50
	MaxQuery     = 4 << 10 // bytes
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
	case strings.TrimSpace(r.Query) == "":
		return nil, ErrEmptyQuery
	case r.Limit < 0 || r.Limit > MaxLimit:
		return nil, ErrLimit
	}
	var visible []*entry
	x.mu.RLock()
	for _, name := range r.Visible {
		if e := x.entries[name]; e != nil {
			visible = append(visible, e)
		}
	}
	x.mu.RUnlock()
	words, scores := terms(r.Query), make([]float64, len(visible))
	for _, word := range words {
		var having []int
		for i, e := range visible {
			if _, ok := slices.BinarySearch(e.terms, word); ok {
				having = append(having, i)
			}
		}
		for _, i := range having {
			scores[i] += math.Log(1 + float64(len(visible))/float64(len(having)))
		}
	}
	var hits []Hit
	for i, score := range scores {
		if score > 0 {
			hits = append(hits, Hit{Name: visible[i].name, Score: score})
		}
	}
	slices.SortFunc(hits, func(a, b Hit) int { return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.Name, b.Name)) })
	counts := Counts{Visible: len(visible), Matched: len(hits), Retrieved: min(len(hits), 100), Returned: min(len(hits), cmp.Or(r.Limit, DefaultLimit))}
	return &Result{Hits: hits[:counts.Returned], Counts: counts, Parts: []Part{{Words: words}}}, ctx.Err()
}

type entry struct {
	name  string
	terms []string
}

func newEntry(t Tool) *entry {
	found := terms(strings.Join(slices.Concat([]string{t.Name, string(t.Definition), t.Domain}, t.Aliases, t.Examples), " "))
	slices.Sort(found)
	return &entry{t.Name, slices.Compact(found)}
}

func terms(text string) (found []string) {
	for _, word := range strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) }) {
		if runes := []rune(word); len(runes) < len(word) {
			for i := range runes {
				found = append(found, string(runes[i:min(i+2, len(runes))]))
			}
		} else {
			found = append(found, word)
		}
	}
	return found
}
