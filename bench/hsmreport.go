package bench

import (
	"cmp"
	_ "embed" // for the page's template
	"errors"
	"fmt"
	"html/template"
	"io"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/ops/console"
)

// An hsmReport is the outcome of HSM.
type hsmReport struct {
	Device    string    `json:"device"`
	Simulated bool      `json:"simulated"`
	Devices   int       `json:"devices"`
	Gateways  int       `json:"gateways"`
	Machine   string    `json:"machine"`
	Date      time.Time `json:"date,omitzero"`
	Version   string    `json:"version"`
	Seconds   float64   `json:"seconds"`
	// Rates are the loads that the sweep offered, and Rate is the one if there is just one.
	Rate    int         `json:"rate"`
	Rates   []int       `json:"rates,omitempty"`
	Results []hsmResult `json:"results"`
	Curves  []curve     `json:"curves"`
	Sizing  *sizing     `json:"sizing,omitempty"`
	// Failover is of all the Devices.
	Failover *failover  `json:"failover,omitempty"`
	Earlier  *hsmReport `json:"earlier,omitempty"`
}

// An hsmResult is one measurement. Latency runs from asking for a seal to having it.
type hsmResult struct {
	setting
	// Offered is 0 for saturation. Carried says that it was all sealed, without errors.
	Offered             int     `json:"offered_per_second"`
	Carried             bool    `json:"carried"`
	Seconds             float64 `json:"seconds"`
	SignaturesPerSecond float64 `json:"signatures_per_second"`
	SealsPerSecond      float64 `json:"seals_per_second"`
	MeanBatch           float64 `json:"mean_batch"`
	P50                 float64 `json:"p50_ms"`
	P99                 float64 `json:"p99_ms"`
	P999                float64 `json:"p999_ms"`
	Worst               float64 `json:"max_ms"`
	Errors              int64   `json:"errors"`
	// HostCPU is the share of all cores that the benchmark used, or 0 if that is not known.
	HostCPU   float64 `json:"host_cpu"`
	Simulated bool    `json:"simulated"`
}

func (r *hsmReport) fastest() hsmResult {
	return slices.MaxFunc(r.Results, func(x, y hsmResult) int { return cmp.Compare(x.SealsPerSecond, y.SealsPerSecond) })
}

// A section is a part of the report, the same in the terminal and on the page.
type section struct {
	Title string
	Rows  [][]string // the first is the heading
	Notes []string
	Prose bool // its cells are words
}

func (r *hsmReport) sections() (sections []section) {
	sweep := section{Title: "Every setting", Rows: resultRows(r.Results), Notes: []string{
		"These loads saturate the devices, with one full batch always waiting. They show the most that is carried, and not the latency in service.",
	}}
	traced := r.Curves
	if len(r.Rates) > 0 {
		sweep.Notes, traced = nil, r.Curves[:len(r.Curves)-len(r.Results)/len(r.Rates)]
		for _, c := range r.Curves[len(traced):] {
			sweep.Notes = append(sweep.Notes, c.describeKnee())
		}
	}
	sections = append(sections, sweep)
	for _, c := range traced {
		sections = append(sections, section{Title: "Latency against load", Rows: resultRows(c.Points), Notes: []string{c.describeKnee()}})
	}
	if r.Sizing != nil && r.Sizing.Failover != nil && r.Sizing.Failover != r.Failover {
		sections = append(sections, r.Sizing.Failover.section())
	}
	if r.Failover != nil {
		sections = append(sections, r.Failover.section())
	}
	for i := range sections {
		if r.Simulated {
			sections[i].Title += " (simulated)"
		}
	}
	if r.Earlier != nil {
		sections = append(sections, section{Title: "Beside the earlier run", Rows: r.runsSideBySide(), Prose: true}, section{Title: "Each setting in both runs", Rows: r.pointsSideBySide()})
	}
	return sections
}

func (f *failover) section() section {
	rows := resultRows(f.phases())
	rows[0] = slices.Concat([]string{"", "seconds"}, rows[0])
	for i, x := range f.phases() {
		rows[i+1] = slices.Concat([]string{phaseNames[i], cell(x.Seconds, 1)}, rows[i+1])
	}
	return section{Title: fmt.Sprintf("Losing one of %d devices", f.During.Devices), Rows: rows, Notes: []string{
		fmt.Sprintf("Calls to %s got no answer from the start of \"during\", which lasted until the pool had taken that device out of service.", f.Device),
	}}
}

func resultRows(results []hsmResult) [][]string {
	rows := [][]string{{"devices", "sessions", "batch", "offered/s", "signatures/s", "seals/s", "mean batch", "p50 ms", "p99 ms", "p99.9 ms", "max ms", "errors", "host CPU %"}}
	for _, x := range results {
		rows = append(rows, []string{
			fmt.Sprint(x.Devices), fmt.Sprint(x.Sessions), fmt.Sprint(x.Batch), offeredCell(x), cell(x.SignaturesPerSecond, 0), cell(x.SealsPerSecond, 0),
			cell(x.MeanBatch, 1), cell(x.P50, 1), cell(x.P99, 1), cell(x.P999, 1), cell(x.Worst, 1), fmt.Sprint(x.Errors), cell(100*x.HostCPU, 0),
		})
	}
	return rows
}

func offeredCell(x hsmResult) string {
	if x.Offered == 0 {
		return "saturated"
	}
	return fmt.Sprint(x.Offered)
}

// Day is "" for a file that has no date.
func (r *hsmReport) Day() string {
	if r.Date.IsZero() {
		return ""
	}
	return r.Date.Format("2006-01-02 15:04 -07:00")
}

func (r *hsmReport) writeTable(w io.Writer) (err error) {
	say := func(line string) {
		_, failed := fmt.Fprintln(w, console.Printable(line))
		err = errors.Join(err, failed)
	}
	for _, s := range r.sections() {
		say(s.Title)
		for _, row := range s.Rows {
			for i := range row {
				row[i] = console.Printable(row[i])
			}
		}
		err = errors.Join(err, writeRows(w, s.Rows, s.Prose))
		for _, line := range append(s.Notes, "") {
			say(line)
		}
	}
	prefix := simulatedPrefix(r.Simulated)
	say(prefix + r.Device + ".")
	say(fmt.Sprintf("%g s a point, from %s on %s. Qifeng %s, %s.", r.Seconds, counted(r.Gateways, "gateway"), r.Machine, r.Version, r.Day()))
	if s := r.Sizing; s != nil {
		for _, line := range append([]string{"", prefix + "For " + s.Target.String() + ":", s.Answer()}, s.Evidence()...) {
			say(line)
		}
	}
	return err
}

//go:embed hsmreport.html
var pageText string

var page = template.Must(template.New("").Parse(pageText))

// writeHTML writes a page that needs no other file.
func (r *hsmReport) writeHTML(w io.Writer) error {
	return page.Execute(w, map[string]any{
		"Report": r, "Missed": r.missed(), "Chart": r.chart(), "Sections": r.sections(), "KneeFactor": kneeFactor, "SealsPerCall": sealsPerCall,
	})
}
