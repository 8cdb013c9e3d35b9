package catalogue

import (
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

// Narrow returns the tools that are meant for a caller, in order. Its cost follows their number, and not the catalogue's size.
// Each must still pass Check.
func (v *View) Narrow(caller *identity.Caller) (tools []string) {
	unnamed := v.roster()
	for _, e := range v.Classes.meantFor(caller) {
		tools = append(append(tools, e.Tools...), unnamed[e]...)
	}
	if tools = slices.DeleteFunc(tools, call.IsPattern); !v.Closed {
		tools = append(tools, unnamed[unlisted]...)
	}
	slices.Sort(tools)
	return slices.Compact(tools)
}

// A roster has the tools that no entry names exactly, under the entry that they get.
type roster map[*Entry][]string

// rosters keeps the latest, since it takes a pass over all tools to make one.
type rosters struct {
	sync.Mutex
	of     any // the version of the pins, or without any, the View
	latest roster
}

func (v *View) roster() roster {
	if v.Closed && v.Classes.patterns.byStart == nil {
		return nil
	}
	var of any = v.Version
	if v.PinFile == "" {
		of = v
	}
	kept := &v.Classes.rosters
	kept.Lock()
	defer kept.Unlock()
	if kept.of != of {
		kept.of, kept.latest = of, roster{}
		for name := range v.Known() {
			if v.Classes.byTool[name] == nil {
				e := v.Find(name).Entry
				kept.latest[e] = append(kept.latest[e], name)
			}
		}
	}
	return kept.latest
}

// Known yields the tools that are pinned or, on a route without pins, offered.
func (v *View) Known() iter.Seq[string] {
	if v.PinFile == "" {
		return maps.Keys(v.of[Tools].offered)
	}
	return maps.Keys(v.of[Tools].pins)
}
