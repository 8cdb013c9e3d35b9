package audit

import (
	"os"
	"os/user"
	"strconv"
	"time"
)

// A Change is something that the bank's own people did to a gateway or its ledger.
type Change struct {
	Action Action `json:"action"`
	// Target is "KIND:ID". App narrows a revocation to one app.
	Target string `json:"target,omitempty"`
	App    string `json:"app,omitempty"`
	// By is the account that did it, At that time. The entry may be much later.
	By     string    `json:"by,omitempty"`
	At     time.Time `json:"at,omitzero"`
	Reason string    `json:"reason,omitempty"`
	Until  time.Time `json:"until,omitzero"`
	Items  []Item    `json:"items,omitempty"`
	// Error says why it was refused, or did not finish.
	Error string `json:"error,omitempty"`
	// ID is that of a posted change, which a crash can have recorded twice.
	ID string `json:"id,omitempty"`
}

// An Item is one thing that changed. It is new without Before, and gone without After.
type Item struct {
	Name   string `json:"name"`
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}

// An Action says what a Change was.
type Action string

// A gateway finds the first four in its files. Commands post the rest.
const (
	Configure Action = "configure" // the config with which a gateway starts
	Reload    Action = "reload"
	Register  Action = "register"
	Pin       Action = "pin"

	Revoke    Action = "revoke"
	Lift      Action = "lift"
	Import    Action = "import"
	Purge     Action = "purge"
	Reconcile Action = "reconcile"
	Forget    Action = "forget"
	Consent   Action = "consent"
	Payment   Action = "payment"
	Enrol     Action = "enrol"
	Asset     Action = "asset"
	Retry     Action = "retry"
	Resolve   Action = "resolve"
)

// An entry has at most maxItems, each value of at most maxValue bytes. More take more entries.
const maxItems, maxValue = 500, 4096

// Operator names the account that this process runs under, and who is behind a sudo.
func Operator() string {
	name := strconv.Itoa(os.Getuid())
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	host, _ := os.Hostname()
	if behind := os.Getenv("SUDO_USER"); behind != "" && behind != name {
		return behind + "@" + host + " as " + name
	}
	return name + "@" + host
}

// Record waits until the changes are durable. After an error they are still queued, as the outcome of a call is.
func (l *Log) Record(changes ...Change) error {
	for _, change := range changes {
		items := change.Items
		change.By, change.Error = clip(change.By), clipTo(change.Error, maxValue)
		for first := true; first || len(items) > 0; first = false {
			n := min(len(items), maxItems)
			change.Items, items = clipItems(items[:n]), items[n:]
			if seq, _ := l.note(&Entry{Kind: KindChange, Change: &change, Voucher: l.voucher(&change)}); seq == 0 {
				return errSlow
			}
		}
	}
	return l.flush()
}

func clipItems(items []Item) (clipped []Item) {
	for _, item := range items {
		clipped = append(clipped, Item{clip(item.Name), clipTo(item.Before, maxValue), clipTo(item.After, maxValue)})
	}
	return clipped
}

// A RecordedChange is a Change, and its place in the log.
type RecordedChange struct {
	Chain string    `json:"chain"`
	Seq   uint64    `json:"seq"`
	Time  time.Time `json:"time"`
	Change
}

// Changes verifies the log, and meanwhile shows each change to found, chain by chain.
func (s Source) Changes(found func(*RecordedChange) error) (*Report, error) {
	posted := map[string]bool{}
	return s.Verify(func(c *Chain, e *Entry) error {
		if e.Change == nil || e.Change.ID != "" && posted[e.Change.ID] {
			return nil
		}
		posted[e.Change.ID] = true
		return found(&RecordedChange{c.Name, e.Seq, e.Time, *e.Change})
	})
}
