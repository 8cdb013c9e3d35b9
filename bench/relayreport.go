package bench

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// A RelayReport is the outcome of Relay.
type RelayReport struct {
	Machine    string        `json:"machine"`
	Runs       int           `json:"runs"`
	Seconds    float64       `json:"seconds"`
	EventBytes int           `json:"event_bytes"`
	Encrypted  bool          `json:"encrypted"`
	Results    []RelayResult `json:"results"`
	Skipped    []string      `json:"skipped,omitempty"`
}

// A RelayResult is one relay on one workload. Idle streams have no event figures.
type RelayResult struct {
	Workload        string  `json:"workload"`
	Relay           string  `json:"relay"`
	Streams         int     `json:"streams"`
	CPUPerEvent     float64 `json:"cpu_us_per_event,omitempty"`
	CPUOverNginx    float64 `json:"cpu_over_nginx,omitempty"`
	EventsPerSecond float64 `json:"events_per_second,omitempty"`
	P50             float64 `json:"p50_ms,omitempty"`
	P99             float64 `json:"p99_ms,omitempty"`
	MemoryPerStream float64 `json:"memory_kib_per_stream"`
	// Verified counts the events whose signatures were checked, in all runs.
	Verified int64 `json:"verified_events"`
}

// add takes one workload's runs, by relay.
func (r *RelayReport) add(runsByRelay [][]RelayResult) {
	var results []RelayResult
	for _, runs := range runsByRelay {
		results = append(results, medians(runs))
	}
	if nginx := slices.IndexFunc(results, func(r RelayResult) bool { return r.Relay == "nginx" && r.CPUPerEvent > 0 }); nginx >= 0 {
		for i := range results {
			results[i].CPUOverNginx = results[i].CPUPerEvent / results[nginx].CPUPerEvent
		}
	}
	r.Results = append(r.Results, results...)
}

func (r *RelayResult) figures() []*float64 {
	return []*float64{&r.CPUPerEvent, &r.EventsPerSecond, &r.P50, &r.P99, &r.MemoryPerStream}
}

func medians(runs []RelayResult) RelayResult {
	result := runs[0]
	for i, figure := range result.figures() {
		var values []float64
		for _, run := range runs {
			values = append(values, *run.figures()[i])
		}
		*figure = median(values)
	}
	for _, run := range runs[1:] {
		result.Verified += run.Verified
	}
	return result
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

// WriteTable writes the report for people.
func (r *RelayReport) WriteTable(w io.Writer) error {
	rows := [][]string{{"workload", "relay", "streams", "CPU µs/event", "× nginx", "events/s", "p50 ms", "p99 ms", "KiB/stream", "verified"}}
	for _, x := range r.Results {
		rows = append(rows, []string{
			x.Workload, x.Relay, fmt.Sprint(x.Streams), cell(x.CPUPerEvent, 2), cell(x.CPUOverNginx, 1), cell(x.EventsPerSecond, 0),
			cell(x.P50, 2), cell(x.P99, 2), cell(x.MemoryPerStream, 1), cell(float64(x.Verified), 0),
		})
	}
	notes := []string{fmt.Sprintf("%s. %d-byte events, %g s each, median of %d. Latency on flat is time spent queueing.", r.Machine, r.EventBytes, r.Seconds, r.Runs)}
	if r.Encrypted {
		notes = append(notes, "Only qifeng encrypts.")
	}
	for _, reason := range r.Skipped {
		notes = append(notes, "Skipped: "+reason+".")
	}
	return writeTable(w, rows, notes)
}

func cell(value float64, decimals int) string {
	if value == 0 {
		return "-"
	}
	return fmt.Sprintf("%.*f", decimals, value)
}

func writeTable(w io.Writer, rows [][]string, notes []string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, row := range rows {
		_, _ = fmt.Fprintln(table, strings.Join(row, "\t")+"\t") // Flush reports it
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "\n%s\n", strings.Join(notes, "\n"))
	return err
}
