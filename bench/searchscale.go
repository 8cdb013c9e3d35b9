package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/content/search"
)

const (
	scaleSearches = 2000
	// scaleCallers take turns, each with tools of its own, so that no search finds its tools in the CPU's cache.
	scaleCallers = 100
)

type scaleFigures struct {
	Machine string     `json:"machine"`
	Results []scaleRow `json:"results"`
}

type scaleRow struct {
	Tools        int     `json:"tools"`
	Visible      int     `json:"visible"`
	IndexSeconds float64 `json:"index_seconds"`
	HeapMiB      float64 `json:"heap_mib"`
	P50          float64 `json:"p50_ms"`
	P99          float64 `json:"p99_ms"`
	ChangeMicros float64 `json:"change_us"`
}

func measureScale(ctx context.Context, sets []*searchSet, glossary *search.Glossary, options SearchOptions) (*Report, error) {
	if options.Visible < 1 || options.Visible > slices.Min(options.Tools) {
		return nil, fmt.Errorf("a caller must see from 1 to all of the tools, not %d of %d", options.Visible, slices.Min(options.Tools))
	}
	var all searchSet
	for _, set := range sets {
		all.tools, all.queries = append(all.tools, set.tools...), append(all.queries, set.queries...)
	}
	figures := scaleFigures{Machine: describeMachine()}
	for _, size := range options.Tools {
		tell(options.Progress, "%d tools", size)
		row, err := all.measureAt(ctx, search.New(search.Options{Glossary: glossary}), size, options.Visible)
		if err != nil {
			return nil, err
		}
		figures.Results = append(figures.Results, row)
	}
	return render(figures, nil)
}

// copyOf returns the nth tool of an index that repeats the set under prefixes. Copies share no memory.
func (s *searchSet) copyOf(n int) search.Tool {
	tool := s.tools[n%len(s.tools)]
	return search.Tool{Name: "s" + strconv.Itoa(n) + "." + tool.Name, Definition: bytes.Clone(tool.Definition)}
}

func (s *searchSet) measureAt(ctx context.Context, index *search.Index, size, visible int) (scaleRow, error) {
	row, before, start := scaleRow{Tools: size, Visible: visible}, liveHeap(), time.Now()
	for n := 0; n < size && ctx.Err() == nil; n++ {
		index.Put(s.copyOf(n))
	}
	row.IndexSeconds, row.HeapMiB = time.Since(start).Seconds(), (float64(liveHeap())-float64(before))/(1<<20)

	random, callers := rand.New(rand.NewPCG(1, 2)), make([][]string, scaleCallers)
	for i := range callers {
		for _, n := range random.Perm(size)[:visible] {
			callers[i] = append(callers[i], s.copyOf(n).Name)
		}
	}
	var searches, changes []float64
	for i := range scaleSearches {
		start := time.Now()
		if _, err := index.Search(ctx, search.Request{Query: s.queries[i%len(s.queries)].Query, Visible: callers[i%len(callers)]}); err != nil {
			return row, err
		}
		searches, start = append(searches, time.Since(start).Seconds()*1e3), time.Now()
		index.Put(s.copyOf(random.IntN(size)))
		changes = append(changes, time.Since(start).Seconds()*1e6)
	}
	slices.Sort(searches)
	row.P50, row.P99, row.ChangeMicros = median(searches), searches[len(searches)*99/100], median(changes)
	return row, nil
}

func (f scaleFigures) writeTable(w io.Writer) error {
	rows := [][]string{{"tools", "visible", "indexed in s", "heap MiB", "p50 ms", "p99 ms", "one change µs"}}
	for _, r := range f.Results {
		rows = append(rows, []string{
			strconv.Itoa(r.Tools), strconv.Itoa(r.Visible), cell(r.IndexSeconds, 1), cell(r.HeapMiB, 0), cell(r.P50, 2), cell(r.P99, 2), cell(r.ChangeMicros, 0),
		})
	}
	return writeTable(w, rows, []string{
		f.Machine,
		fmt.Sprintf("One goroutine indexes, and then makes %d searches for %d callers in turn, with one tool replaced after each.", scaleSearches, scaleCallers),
		"The heap is what the index and the definitions keep alive. This is the search alone, without the gateway around it.",
	})
}
