package catalogue

import (
	"hash/maphash"
	"sync"
)

// An Update tells of a tool that came, changed or went. Definition is nil for one that went.
type Update struct {
	Name       string
	Definition []byte
}

// A Feed tells a subscriber which tools are admitted: those that are offered and, on a route with pins, match theirs.
// It outlasts a reload, after which it tells only of what differs.
type Feed struct {
	tell func([]Update)

	mu     sync.Mutex
	keeper *Keeper           // the latest, which alone is heard
	told   map[string]uint64 // a fingerprint of each definition
}

// NewFeed returns a Feed that makes one call of tell at a time. tell must not keep a definition, which View.Definition gives again.
func NewFeed(tell func([]Update)) *Feed { return &Feed{tell: tell, told: map[string]uint64{}} }

// Subscribe has the Keeper supply a Feed, in place of any that did before. It must precede Run.
// A route without pins is then polled too.
func (k *Keeper) Subscribe(f *Feed) {
	f.mu.Lock()
	defer f.mu.Unlock()
	k.feed, f.keeper = f, k
}

// Retell has the next look tell again of the tools that are outdated, although their definitions are the same.
func (f *Feed) Retell(outdated func(tool string) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for name := range f.told {
		if outdated(name) {
			f.told[name] = 0
		}
	}
}

var seed = maphash.MakeSeed()

// supply tells how the Keeper's view differs from what was told.
func (f *Feed) supply(k *Keeper) {
	f.mu.Lock()
	defer f.mu.Unlock()
	v := k.view.Load()
	if f.keeper != k || v.of[Tools].offered == nil {
		return
	}
	var updates []Update
	for name := range f.told {
		if !v.Admits(name) {
			delete(f.told, name)
			updates = append(updates, Update{Name: name})
		}
	}
	for name := range v.of[Tools].offered {
		if definition := v.Definition(name); definition != nil && f.told[name] != maphash.Bytes(seed, definition) {
			f.told[name] = maphash.Bytes(seed, definition)
			updates = append(updates, Update{name, definition})
		}
	}
	if len(updates) > 0 {
		f.tell(updates)
	}
}

// Admits reports whether a tool is offered and, on a route with pins, matches its own. It does not ask whom the tool is for.
func (v *View) Admits(tool string) bool {
	s := &v.of[Tools]
	return s.offered[tool] && !s.changed(tool)
}

// Definition returns that of a tool which is admitted, or nil.
func (v *View) Definition(tool string) []byte {
	switch s := &v.of[Tools]; {
	case !v.Admits(tool):
		return nil
	case s.pins[tool] != nil:
		return s.pins[tool].Definition
	}
	return v.unpinned[tool]
}
