package ledgerops

import (
	"fmt"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// An export is JSON lines in zstd. docs/operators/ledger-upkeep.md describes it.
const (
	formatName    = "qifeng-ledger-export"
	formatVersion = 1
	maxLine       = 256 << 20 // for the largest value that a vault opens
)

var footerPlace = []byte("export\n")

type header struct {
	Format  string    `json:"format"`
	Version int       `json:"version"`
	Created time.Time `json:"created"`
}

// A line after the header is one of these.
type line struct {
	Record *recordLine `json:"record,omitempty"`
	// Log comes right after its owner's Record, and before all its events.
	Log   *logLine   `json:"log,omitempty"`
	Event *eventLine `json:"event,omitempty"`
	// Footer is the SM3 of all earlier lines, sealed. So it vouches for the
	// states and dates, and that nothing is left out.
	Footer []byte `json:"footer,omitempty"`
}

type recordLine struct {
	Name    string    `json:"name"`
	Expires time.Time `json:"expires"`
	Value   []byte    `json:"value"`
}

type logLine struct {
	Name    string    `json:"name"`
	State   string    `json:"state"`
	Last    cursor    `json:"last,omitzero"`
	Bytes   int64     `json:"bytes"`
	Expires time.Time `json:"expires"`
}

type eventLine struct {
	Cursor cursor `json:"cursor"`
	Value  []byte `json:"value"`
}

func (l *logLine) head() (ledger.Log, error) {
	state := slices.Index(stateNames[:ledger.Importing], l.State)
	if state <= int(ledger.Missing) {
		return ledger.Log{}, fmt.Errorf("task %q has the unknown state %q", l.Name, l.State)
	}
	return ledger.Log{State: ledger.State(state), Last: envelope.Cursor(l.Last), Bytes: l.Bytes, Expires: l.Expires}, nil
}

type cursor envelope.Cursor

func (c cursor) MarshalText() ([]byte, error) { return []byte(envelope.Cursor(c).String()), nil }

func (c *cursor) UnmarshalText(text []byte) error {
	parsed, err := envelope.ParseCursor(string(text))
	*c = cursor(parsed)
	return err
}
