package bench

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/content/search"
)

// SearchOptions says what Search measures.
type SearchOptions struct {
	// Sets are folders, each with tools.jsonl and queries.jsonl. Without any, the built-in set of bank requests is used.
	Sets []string
	// Halves adds the figures of each set's odd and even queries, so that one half can be held out from tuning.
	Halves bool
	// Glossaries are files to add to the starter glossary.
	Glossaries []string
	Progress   io.Writer
}

// Search measures how well tool search finds what labelled queries need, beside plain BM25.
func Search(ctx context.Context, options SearchOptions) (*Report, error) {
	glossary, err := search.ReadGlossary(options.Glossaries...)
	if err != nil {
		return nil, err
	}
	if len(options.Sets) == 0 {
		options.Sets = []string{""}
	}
	var sets []*searchSet
	for _, dir := range options.Sets {
		set, err := readSearchSet(dir)
		if err != nil {
			return nil, err
		}
		sets = append(sets, set)
	}
	var figures recallFigures
	for _, set := range sets {
		tell(options.Progress, "%s: %d tools, %d queries", set.name, len(set.tools), len(set.queries))
		rows, err := set.measureRecall(ctx, glossary, options.Halves)
		if err != nil {
			return nil, err
		}
		figures.Results = append(figures.Results, rows...)
	}
	return render(figures, nil)
}

type recallFigures struct {
	Results []recallRow `json:"results"`
}

// A recallRow has the means over some queries.
type recallRow struct {
	Set        string  `json:"set"`
	Half       string  `json:"half,omitempty"`
	Method     string  `json:"method"`
	Queries    int     `json:"queries"`
	RecallAt15 float64 `json:"recall_at_15"`
	AllInTop15 float64 `json:"all_in_top_15"`
	NDCGAt10   float64 `json:"ndcg_at_10"`
	RecallAt50 float64 `json:"recall_at_50"`
}

func (s *searchSet) measureRecall(ctx context.Context, glossary *search.Glossary, halves bool) (rows []recallRow, err error) {
	index, plain, names := search.New(search.Options{Glossary: glossary}), newPlainBM25(s.tools), []string(nil)
	for _, tool := range s.tools {
		index.Put(tool)
		names = append(names, tool.Name)
	}
	ours, peers := make([][]string, len(s.queries)), make([][]string, len(s.queries))
	for i, q := range s.queries {
		result, err := index.Search(ctx, search.Request{Query: q.Query, Limit: search.MaxLimit, Visible: names})
		if err != nil {
			return nil, fmt.Errorf("%s: query %d: %w", s.name, i+1, err)
		}
		for _, hit := range result.Hits {
			ours[i] = append(ours[i], hit.Name)
		}
		peers[i] = plain.rank(q.Query, search.MaxLimit)
	}
	add := func(half string, first, step int) {
		rows = append(rows, s.judge("plain BM25", peers, half, first, step), s.judge("qifeng", ours, half, first, step))
	}
	if add("", 0, 1); halves && len(s.queries) > 1 {
		add("odd", 0, 2)
		add("even", 1, 2)
	}
	return rows, nil
}

// judge compares the rankings of every step-th query with its labels.
func (s *searchSet) judge(method string, rankings [][]string, half string, first, step int) recallRow {
	row := recallRow{Set: s.name, Half: half, Method: method}
	for i := first; i < len(s.queries); i += step {
		relevant := s.queries[i].Relevant
		recall := recallAt(15, rankings[i], relevant)
		row.Queries++
		row.RecallAt15 += recall
		row.AllInTop15 += math.Floor(recall)
		row.NDCGAt10 += ndcgAt(10, rankings[i], relevant)
		row.RecallAt50 += recallAt(50, rankings[i], relevant)
	}
	for _, sum := range []*float64{&row.RecallAt15, &row.AllInTop15, &row.NDCGAt10, &row.RecallAt50} {
		*sum /= float64(row.Queries)
	}
	return row
}

func recallAt(k int, ranking, relevant []string) float64 {
	found := 0
	for _, name := range ranking[:min(k, len(ranking))] {
		if slices.Contains(relevant, name) {
			found++
		}
	}
	return float64(found) / float64(len(relevant))
}

func ndcgAt(k int, ranking, relevant []string) float64 {
	var gain, ideal float64
	for rank := range k {
		worth := 1 / math.Log2(float64(rank+2))
		if rank < len(ranking) && slices.Contains(relevant, ranking[rank]) {
			gain += worth
		}
		if rank < len(relevant) {
			ideal += worth
		}
	}
	return gain / ideal
}

func (f recallFigures) writeTable(w io.Writer) error {
	rows := [][]string{{"set", "queries", "method", "recall at 15", "all in top 15", "nDCG at 10", "recall at 50"}}
	for _, r := range f.Results {
		row := []string{r.Set, strings.TrimSpace(fmt.Sprint(r.Queries, " ", r.Half)), r.Method}
		for _, figure := range []float64{r.RecallAt15, r.AllInTop15, r.NDCGAt10, r.RecallAt50} {
			row = append(row, fmt.Sprintf("%.3f", figure))
		}
		rows = append(rows, row)
	}
	return writeTable(w, rows, []string{
		"Every tool of a set is visible, and no model is used.",
		"Plain BM25 has k1 1.2 and b 0.75, divides camel case, reads Chinese in pairs, and does not stem.",
	})
}
