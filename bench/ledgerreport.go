package bench

import (
	"fmt"
	"io"
)

// A ledgerReport is the outcome of Ledger.
type ledgerReport struct {
	Machine    string         `json:"machine"`
	Runs       int            `json:"runs"`
	Seconds    float64        `json:"seconds"`
	EventBytes int            `json:"event_bytes"`
	Appends    []appendResult `json:"appends"`
	Replays    []replayResult `json:"replays"`
	Skipped    []string       `json:"skipped,omitempty"`
}

// The paths that an event may take to the disk.
const barePath, ledgerPath = "bare", "ledger"

// An appendResult is of tasks that each commit one event at a time.
type appendResult struct {
	Store           string  `json:"store"`
	Path            string  `json:"path"`
	Tasks           int     `json:"tasks"`
	EventsPerSecond float64 `json:"events_per_second"`
	RateOverBare    float64 `json:"rate_over_bare,omitempty"`
	CPUPerEvent     float64 `json:"cpu_us_per_event"`
}

// A replayResult is of one reader of one task.
type replayResult struct {
	Store           string  `json:"store"`
	Events          int     `json:"events"`
	EventsPerSecond float64 `json:"events_per_second"`
	Heap            float64 `json:"heap_kib"`
}

func (r *ledgerReport) writeTable(w io.Writer) error {
	appends := [][]string{{"store", "appends", "tasks", "events/s", "× bare", "CPU µs/event"}}
	for _, x := range r.Appends {
		appends = append(appends, []string{x.Store, x.Path, fmt.Sprint(x.Tasks), cell(x.EventsPerSecond, 0), cell(x.RateOverBare, 2), cell(x.CPUPerEvent, 2)})
	}
	if err := writeTable(w, appends, []string{"One event to a commit, each synced. CPU includes the Redis server's.", ""}); err != nil {
		return err
	}
	replays := [][]string{{"store", "replay of", "events/s", "heap KiB"}}
	for _, x := range r.Replays {
		replays = append(replays, []string{x.Store, fmt.Sprint(x.Events), cell(x.EventsPerSecond, 0), cell(x.Heap, 0)})
	}
	notes := []string{fmt.Sprintf("%s. %d-byte events, appends for %g s each, median of %d.", r.Machine, r.EventBytes, r.Seconds, r.Runs)}
	for _, reason := range r.Skipped {
		notes = append(notes, "Skipped: "+reason+".")
	}
	return writeTable(w, replays, notes)
}
