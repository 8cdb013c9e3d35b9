package catalogue

import (
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"sync"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

// A View is the catalogue as of one comparison with the upstream. It does not change.
type View struct {
	*Settings
	Version string

	route   *call.Route // nil without pins
	servers [][kinds]*standing
	fences  []fence
	groups  *sync.Map // the names in each *Entry's Group. No two Views share them.
}

// A fence keeps callers from the URIs of a template that is refused.
type fence struct {
	reach *regexp.Regexp
	fault *call.Fault
}

// A Tool is what is known of one. In development it may have no Pin, and an empty Entry.
type Tool struct {
	*Entry
	Pin *Pin
}

var unlisted = new(Entry)

// A refusal is why a pin keeps something out. unknown is the one answer for all that a caller is not meant to know of.
type refusal struct{ unknown, unpinned, changed *call.Fault }

var refusals = [kinds]refusal{refusalOf(Tools), refusalOf(Prompts), refusalOf(Templates)}

// FaultUnknownTool is that answer for a tool.
var FaultUnknownTool = refusals[Tools].unknown

func refusalOf(kind Kind) refusal {
	return refusal{
		call.Faultf(http.StatusBadRequest, "unknown_"+kind.String(), "no such %s is known", kind),
		call.Faultf(http.StatusForbidden, kind.String()+"_not_pinned", "this %s's definition has not been approved", kind),
		call.Faultf(http.StatusForbidden, kind.String()+"_changed", "this %s has changed, and is refused until the bank approves it again", kind).Alerting(),
	}
}

// WithoutPins returns a View of the classes alone, which needs no word from the upstream.
func (s Settings) WithoutPins() *View {
	return &View{Settings: &Settings{Classes: s.Classes, Closed: s.Closed}, groups: new(sync.Map)}
}

// Find returns what is known of a tool, whether or not it may be called.
func (v *View) Find(name string) Tool {
	if entry := v.Classes.Entry(name); entry != nil {
		return Tool{entry, v.of(Tools, name).pins[name]}
	}
	return Tool{unlisted, v.of(Tools, name).pins[name]}
}

// Check says why a caller may not use a tool, whatever the policy allows.
func (v *View) Check(name string, caller *identity.Caller) *call.Fault {
	tool := v.Find(name)
	switch {
	case tool.Impact == call.Binding:
		return call.FaultBinding
	case tool.Entry == unlisted && v.Closed, tool.Disputed(), !tool.Audience.Includes(caller):
		return refusals[Tools].unknown
	}
	return v.checkPin(Tools, name, tool.Entry != unlisted)
}

// CheckOthers says why the prompt or the resources that an operation names may not be used.
func (v *View) CheckOthers(op *call.Operation) *call.Fault {
	if prompt := promptOf(op); prompt != "" {
		return v.checkPin(Prompts, prompt, v.Closed)
	}
	for _, uri := range urisOf(op) {
		if fault := v.CheckURI(uri); fault != nil {
			return fault
		}
	}
	return nil
}

// CheckURI refuses a resource that might come from a template which is refused.
func (v *View) CheckURI(uri string) *call.Fault {
	unescaped, _ := url.PathUnescape(uri) // empty if it cannot be
	for _, f := range v.fences {
		if f.reach.MatchString(uri) || unescaped != "" && f.reach.MatchString(unescaped) {
			return f.fault
		}
	}
	return nil
}

// Shows reports whether an item of a list is as approved, or needs no approval.
func (v *View) Shows(kind Kind, item mcp.Item) bool {
	pin := v.of(kind, item.Name).pins[item.Name]
	return v.checkPin(kind, item.Name, v.Closed) == nil && (pin == nil || pin.Matches(item.Definition))
}

func (v *View) checkPin(kind Kind, name string, needsPin bool) *call.Fault {
	switch s := v.of(kind, name); {
	case s.pins[name] == nil && needsPin && v.PinFile != "":
		return refusals[kind].unpinned
	case s.changed(name):
		return refusals[kind].changed
	case s.down, s.pins[name] != nil && !s.offers(name):
		return refusals[kind].unknown
	}
	return nil
}

func (v *View) putUpFences(templates *standing) {
	v.fences = nil
	names := slices.AppendSeq(slices.Collect(maps.Keys(templates.pins)), maps.Keys(templates.offered))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if fault := v.checkPin(Templates, name, v.Closed); fault != nil {
			v.fences = append(v.fences, fence{reachOf(name), fault})
		}
	}
}
