package catalogue

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

// A standing is how one kind of one server's definitions compared. It does not change, and its names have the prefix.
type standing struct {
	prefix  string
	pinned  bool // the route has pins
	version string
	pins    Pins
	// offered is nil before the first list. It has a text for each that is pinned, or that is served without a pin.
	offered map[string]*text
	order   []string // of offered, where lists are made from that
	changes Changes
	down    bool // only a gathered server is hidden when it cannot be compared
}

var ofNoServer = new(standing)

// of returns the standing of the server that has a name.
func (v *View) of(kind Kind, name string) *standing {
	if v.route != nil {
		if place := v.route.ServerOf(name); place >= 0 {
			return v.servers[place][kind]
		}
	}
	return ofNoServer
}

func (s *standing) changed(name string) bool {
	broken, seen := s.changes[name]
	return seen && s.pins[name] != nil && !s.pins[name].PinnedAt.After(broken)
}

func (s *standing) offers(name string) bool {
	_, offered := s.offered[name]
	return offered && !s.down
}

// admitted returns nil unless a definition is offered and, on a route with pins, matches its own.
func (s *standing) admitted(name string) *text {
	if s.down || s.changed(name) || s.pinned && s.pins[name] == nil {
		return nil
	}
	return s.offered[name]
}

// shown returns a definition as callers get it.
func (s *standing) shown(kind Kind, t *text) []byte {
	if t == nil {
		return nil
	}
	return mcp.Prefixed(t.bytes(), kind.list().Key, s.prefix)
}

// Admits reports whether a tool is offered and, on a route with pins, matches its own. It does not ask whom the tool is for.
func (v *View) Admits(tool string) bool { return v.of(Tools, tool).admitted(tool) != nil }

// Definition returns that of a tool which is admitted, or nil. It must not be changed.
func (v *View) Definition(tool string) []byte {
	s := v.of(Tools, tool)
	return s.shown(Tools, s.admitted(tool))
}

// Known yields the tools that are pinned or, on a route without pins, offered.
func (v *View) Known() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, server := range v.servers {
			for name := range server[Tools].known() {
				if !yield(name) {
					return
				}
			}
		}
	}
}

func (s *standing) known() iter.Seq[string] {
	if s.pinned {
		return maps.Keys(s.pins)
	}
	return maps.Keys(s.offered)
}

// knownAs is the same for two standings that know the same tools.
func (s *standing) knownAs() any {
	if s.pinned {
		return [2]string{s.prefix, s.version}
	}
	return s
}

// A Place is one in the list of all that gathered servers offer. A server that comes or goes moves no other's.
type Place struct{ Server, Offset int }

// Page returns up to size definitions of a route that gathers, and where the next page begins, if there is one.
// Those of tools must still pass Check.
func (v *View) Page(kind Kind, from Place, size int) (items []mcp.Item, next *Place) {
	for ; from.Server < len(v.servers); from = (Place{from.Server + 1, 0}) {
		s := v.servers[from.Server][kind]
		for ; !s.down && from.Offset < len(s.order); from.Offset++ {
			if size--; size < 0 {
				return items, &from
			}
			if name := s.order[from.Offset]; s.offered[name] != nil && !s.changed(name) {
				items = append(items, mcp.Item{Name: name, Definition: s.shown(kind, s.offered[name])})
			}
		}
	}
	return items, nil
}

// with returns a copy of the View in which one standing is replaced.
func (v *View) with(place int, kind Kind, s *standing) *View {
	next := *v
	next.servers, next.groups = slices.Clone(v.servers), new(sync.Map)
	if next.servers[place][kind] = s; kind == Templates {
		next.putUpFences(s)
	} else if kind == Tools && s.version != v.servers[place][kind].version {
		next.Version = next.version()
	}
	return &next
}

func (v *View) version() string {
	if !v.route.Gathers() {
		return v.servers[0][Tools].version
	}
	hash := sm3.New()
	hash.Write([]byte(v.Classes.version))
	for _, server := range v.servers {
		hash.Write([]byte(server[Tools].prefix + " " + server[Tools].version + "\n"))
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}
