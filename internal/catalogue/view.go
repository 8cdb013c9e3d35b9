package catalogue

import (
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/identity"
	"github.com/qifeng-gateway/qifeng/internal/mcp"
)

// A View is the catalogue as of one comparison with the upstream. It does not change.
type View struct {
	*Settings
	Version string

	pins    Pins
	offered map[string]bool
	changes Changes
	at      time.Time
}

// A Tool is what is known of one. In development it may have no Pin, and an empty Entry.
type Tool struct {
	*Entry
	Pin *Pin
}

var (
	unlisted = new(Entry)

	// One answer for all that a caller is not meant to know of.
	faultUnknown  = call.Faultf(http.StatusBadRequest, mcp.CodeUnknownTool, "no such tool is known")
	faultUnpinned = call.Faultf(http.StatusForbidden, "tool_not_pinned", "this tool's definition has not been approved")
	faultChanged  = call.Faultf(http.StatusForbidden, "tool_changed", "this tool has changed, and is refused until the bank approves it again").Alerting()
)

// WithoutPins returns a View of the classes alone, which needs no word from the upstream.
func (s Settings) WithoutPins() *View {
	return &View{Settings: &Settings{Classes: s.Classes, Closed: s.Closed}}
}

// Find returns what is known of a tool, whether or not it may be called.
func (v *View) Find(name string) Tool {
	if entry := v.Classes.Entry(name); entry != nil {
		return Tool{entry, v.pins[name]}
	}
	return Tool{unlisted, v.pins[name]}
}

// Check says why a caller may not use a tool, whatever the policy allows.
func (v *View) Check(name string, caller *identity.Caller) *call.Fault {
	switch tool := v.Find(name); {
	case tool.Impact == call.Binding:
		return call.FaultBinding
	case tool.Entry == unlisted && v.Closed, !tool.Audience.Includes(caller):
		return faultUnknown
	case tool.Pin == nil && tool.Entry != unlisted && v.PinFile != "":
		return faultUnpinned
	case v.changed(name):
		return faultChanged
	case tool.Pin != nil && !v.offered[name]:
		return faultUnknown
	}
	return nil
}

func (v *View) changed(name string) bool {
	broken, seen := v.changes[name]
	return seen && v.pins[name] != nil && !v.pins[name].PinnedAt.After(broken)
}
