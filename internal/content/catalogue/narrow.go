package catalogue

import (
	"slices"
	"sync"

	"github.com/qifeng-gateway/qifeng/internal/arena"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

// Narrow returns the tools that are meant for a caller, in order. Its cost follows their number, and not the catalogue's size.
// Each must still pass Check.
func (v *View) Narrow(caller *identity.Caller) (tools []string) {
	unnamed := v.roster()
	for _, e := range v.Classes.meantFor(caller) {
		tools = append(tools, e.Tools...)
		for _, names := range unnamed[e] {
			tools = append(tools, names...)
		}
	}
	if tools = slices.DeleteFunc(tools, call.IsPattern); !v.Closed {
		tools = append(tools, slices.Concat(unnamed[unlisted]...)...)
	}
	slices.Sort(tools)
	return slices.Compact(tools)
}

// A Group is the tools of one entry that are admitted, and that pass Check for anyone in its audience. It must not be changed.
type Group struct {
	*Entry
	Admitted []string
}

// Groups returns the tools that are admitted and that pass Check for a caller, each once.
// A View works out an entry's group when it is first needed, so most calls look up no tool.
func (v *View) Groups(caller *identity.Caller) (groups []Group) {
	entries, seen := v.Classes.meantFor(caller), map[*Entry]bool{}
	if !v.Closed {
		entries = append(entries, unlisted)
	}
	for _, e := range entries {
		if seen[e] {
			continue
		}
		names, known := v.groups.Load(e)
		if !known {
			names, _ = v.groups.LoadOrStore(e, v.admittedOf(e))
		}
		seen[e], groups = true, append(groups, Group{e, names.([]string)})
	}
	return groups
}

func (v *View) admittedOf(e *Entry) []string {
	names := slices.DeleteFunc(slices.Concat(e.Tools, slices.Concat(v.roster()[e]...)), func(name string) bool {
		return call.IsPattern(name) || !v.Admits(name) || v.checkPin(Tools, name, e != unlisted) != nil
	})
	slices.Sort(names)
	names = slices.Compact(names)
	var together arena.Strings
	for i, name := range names {
		names[i] = together.Clone(name)
	}
	return names
}

// A roster has the tools that no entry names exactly, under the entry that they get. Each server's are a list of their own.
type roster map[*Entry][][]string

// rosters keeps the latest, and each server's share of it, which takes a pass over that server's tools to make.
type rosters struct {
	sync.Mutex
	of     any // the version of the pins, or without any, the View
	latest roster
	shares map[any]map[*Entry][]string // by standing.knownAs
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
	if kept.of == of {
		return kept.latest
	}
	earlier := kept.shares
	kept.of, kept.latest, kept.shares = of, roster{}, map[any]map[*Entry][]string{}
	for _, server := range v.servers {
		key := server[Tools].knownAs()
		if kept.shares[key] = earlier[key]; earlier[key] == nil {
			kept.shares[key] = v.shareOf(server[Tools])
		}
		for e, names := range kept.shares[key] {
			kept.latest[e] = append(kept.latest[e], names)
		}
	}
	return kept.latest
}

func (v *View) shareOf(s *standing) map[*Entry][]string {
	share := map[*Entry][]string{}
	for name := range s.known() {
		if v.Classes.byTool[name] == nil {
			e := v.Find(name).Entry
			share[e] = append(share[e], name)
		}
	}
	return share
}
