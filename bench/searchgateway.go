package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// GatewaySearchOptions set up GatewaySearch.
type GatewaySearchOptions struct {
	// Qifeng is the path of the command.
	Qifeng string
	// Tools are the sizes of catalogue to compare. Each is rounded up to whole servers.
	Tools []int
	// Visible is how many of them each caller may see.
	Visible int
	// Duration is how long the searches go on, at each size.
	Duration time.Duration
	// Dir keeps the catalogues and their pins for the next run. Without it, a temporary folder is used.
	Dir      string
	Progress io.Writer
}

type gatewayFigures struct {
	Machine string       `json:"machine"`
	Visible int          `json:"visible"`
	Sizes   []gatewayRow `json:"sizes"`
}

type gatewayRow struct {
	Tools    int     `json:"tools"`
	Ready    float64 `json:"ready_s"`
	Searches int64   `json:"searches"`
	P50      float64 `json:"p50_ms"`
	P99      float64 `json:"p99_ms"`
	// FirstP50 and FirstMax are of each caller's first search, for which the gateway has kept nothing. P50 and P99 include these.
	FirstP50 float64 `json:"first_p50_ms"`
	FirstMax float64 `json:"first_max_ms"`
	// CallP50 and CallP99 are those of a plain tool call, made after each search.
	CallP50 float64 `json:"call_p50_ms"`
	CallP99 float64 `json:"call_p99_ms"`
	// Resident is the gateway's memory after the searches, and Peak the most since its start.
	Resident float64 `json:"resident_mib"`
	Peak     float64 `json:"peak_mib"`
}

// GatewaySearch measures signed searches through a gateway's own process, in front of simulated servers whose tools are all pinned. It needs Linux.
func GatewaySearch(ctx context.Context, options GatewaySearchOptions) (_ *Report, err error) {
	if len(options.Tools) == 0 || options.Visible < 1 || slices.Min(options.Tools) < options.Visible || options.Duration <= 0 {
		return nil, errors.New("it takes a duration, and sizes that are no smaller than the number of visible tools")
	}
	run, err := os.MkdirTemp("", "qifeng-bench-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(run)) }()
	if options.Dir, err = filepath.Abs(cmp.Or(options.Dir, run)); err != nil {
		return nil, err
	}
	report := &gatewayFigures{Machine: describeMachine(), Visible: options.Visible}
	for i, tools := range options.Tools {
		row, err := newLargeBank(options, tools).measure(ctx, filepath.Join(run, fmt.Sprint(i)))
		if err != nil {
			return nil, fmt.Errorf("with %d tools: %w", tools, err)
		}
		report.Sizes = append(report.Sizes, row)
	}
	return render(report, nil)
}

func (r *gatewayFigures) writeTable(w io.Writer) error {
	rows := [][]string{{"tools", "ready, s", "searches", "p50, ms", "p99, ms", "p99 ratio", "first p50, ms", "first max, ms", "call p50, ms", "call p99, ms", "memory, MiB", "peak, MiB"}}
	for _, size := range r.Sizes {
		rows = append(rows, []string{
			fmt.Sprint(size.Tools), cell(size.Ready, 1), fmt.Sprint(size.Searches), cell(size.P50, 2), cell(size.P99, 2), cell(size.P99/r.Sizes[0].P99, 2),
			cell(size.FirstP50, 2), cell(size.FirstMax, 2), cell(size.CallP50, 2), cell(size.CallP99, 2), cell(size.Resident, 0), cell(size.Peak, 0),
		})
	}
	return writeTable(w, rows, []string{
		fmt.Sprintf("Callers take turns, and each sees %d tools. A time is from writing a signed request to reading its sealed answer, and includes the audit log's sync.", r.Visible),
		"The ratio is to the top row. A caller's first search finds nothing kept for it, and counts in p50 and p99 too.",
		"A plain tool call follows each search, to compare. Ready is from the start of the process until every tool is indexed.",
		"The servers are simulated, and share these cores with the gateway: " + r.Machine + ".",
	})
}
