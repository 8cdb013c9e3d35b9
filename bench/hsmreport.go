package bench

import (
	_ "embed" // for the page's template
	"fmt"
	"html/template"
	"io"
)

// An hsmReport is the outcome of HSM.
type hsmReport struct {
	Device    string  `json:"device"`
	Simulated bool    `json:"simulated"`
	Machine   string  `json:"machine"`
	Seconds   float64 `json:"seconds"`
	// Rate is the load that was offered, or 0 for saturation.
	Rate    int         `json:"rate"`
	Results []hsmResult `json:"results"`
	Sizing  *sizing     `json:"sizing,omitempty"`
}

// An hsmResult is one point of a sweep. Latency runs from asking for a seal to having it.
type hsmResult struct {
	Sessions            int     `json:"sessions"`
	Batch               int     `json:"batch"`
	SignaturesPerSecond float64 `json:"signatures_per_second"`
	SealsPerSecond      float64 `json:"seals_per_second"`
	MeanBatch           float64 `json:"mean_batch"`
	P50                 float64 `json:"p50_ms"`
	P99                 float64 `json:"p99_ms"`
	P999                float64 `json:"p999_ms"`
	Errors              int64   `json:"errors"`
	Simulated           bool    `json:"simulated"`
}

func (r *hsmReport) rows() [][]string {
	rows := [][]string{{"sessions", "batch", "signatures/s", "seals/s", "mean batch", "p50 ms", "p99 ms", "p99.9 ms", "errors"}}
	for _, x := range r.Results {
		rows = append(rows, []string{
			fmt.Sprint(x.Sessions), fmt.Sprint(x.Batch), cell(x.SignaturesPerSecond, 0), cell(x.SealsPerSecond, 0), cell(x.MeanBatch, 1),
			cell(x.P50, 1), cell(x.P99, 1), cell(x.P999, 1), fmt.Sprint(x.Errors),
		})
	}
	return rows
}

func (r *hsmReport) method() string {
	load := "The load saturates the pool, with one full batch always waiting."
	if r.Rate > 0 {
		load = fmt.Sprintf("The load is %d seals/s, and latency includes queueing.", r.Rate)
	}
	return fmt.Sprintf("%s %g s a point, from %s.", load, r.Seconds, r.Machine)
}

func (r *hsmReport) writeTable(w io.Writer) error {
	prefix := simulatedPrefix(r.Simulated)
	notes := []string{prefix + r.Device + ".", r.method()}
	if r.Sizing != nil {
		notes = append(notes, "", prefix+r.Sizing.Advice())
	}
	return writeTable(w, r.rows(), notes)
}

//go:embed hsmreport.html
var pageText string

var page = template.Must(template.New("").Parse(pageText))

// writeHTML writes a page that needs no other file.
func (r *hsmReport) writeHTML(w io.Writer) error {
	rows := r.rows()
	return page.Execute(w, map[string]any{
		"Report": r, "Method": r.method(), "Heading": rows[0], "Rows": rows[1:],
		"Charts": []chart{
			r.chart("Seals a second", func(x hsmResult) float64 { return x.SealsPerSecond }),
			r.chart("Signatures a second", func(x hsmResult) float64 { return x.SignaturesPerSecond }),
			r.chart("Median latency, ms", func(x hsmResult) float64 { return x.P50 }),
			r.chart("p99 latency, ms", func(x hsmResult) float64 { return x.P99 }),
		},
	})
}
