package catalogue

import (
	"cmp"
	"maps"
	"slices"
	"sync"
)

// updatesAtOnce bounds the definitions that are unpacked for one call of a subscriber.
const updatesAtOnce = 2000

// An Update tells of a tool that came, changed or went. Definition is nil for one that went.
type Update struct {
	Name       string
	Definition []byte
	// Again unpacks the definition as its server gave it, without the prefix. It costs little to keep.
	Again func() []byte
}

// A Feed tells a subscriber which tools are admitted: those that are offered and, on a route with pins, match theirs.
// It outlasts a reload, after which it tells only of what differs.
type Feed struct {
	tell func([]Update)

	mu     sync.Mutex
	keeper *Keeper              // the latest, which alone is heard
	told   map[string]*standing // by the server's prefix
}

// NewFeed returns a Feed that makes one call of tell at a time. tell must not keep a definition, which Again gives again.
func NewFeed(tell func([]Update)) *Feed { return &Feed{tell: tell, told: map[string]*standing{}} }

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
	for prefix, last := range f.told {
		stale := *last
		for name := range last.offered {
			if last.admitted(name) != nil && outdated(name) {
				if f.told[prefix] == last {
					stale.offered, f.told[prefix] = maps.Clone(last.offered), &stale
				}
				stale.offered[name] = new(text) // which no definition is like
			}
		}
	}
}

// dropOthers tells that the tools of the servers which the Keeper lacks have gone. A nil Feed does nothing.
func (f *Feed) dropOthers(k *Keeper) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	v := k.view.Load()
	for prefix, last := range f.told {
		if now := v.of(Tools, prefix+"*"); f.keeper == k && (now == ofNoServer || now.prefix != prefix) {
			f.compare(last, ofNoServer)
			delete(f.told, prefix)
		}
	}
}

// supply tells how one server differs from what was told. A nil Feed does nothing.
func (f *Feed) supply(k *Keeper, place int) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	now := k.view.Load().servers[place][Tools]
	if last := f.told[now.prefix]; f.keeper == k && now != last && (now.offered != nil || now.down) {
		f.compare(cmp.Or(last, ofNoServer), now)
		f.told[now.prefix] = now
	}
}

func (f *Feed) compare(last, now *standing) {
	var names []string
	for name := range last.offered {
		if last.admitted(name) != nil && now.admitted(name) == nil {
			names = append(names, name)
		}
	}
	for name := range now.offered {
		if was, is := last.admitted(name), now.admitted(name); is != nil && (was == nil || was.print != is.print) {
			names = append(names, name)
		}
	}
	slices.Sort(names) // as pins are packed
	for names := range slices.Chunk(names, updatesAtOnce) {
		updates := make([]Update, len(names))
		for i, name := range names {
			updates[i].Name = name
			if t := now.admitted(name); t != nil {
				updates[i].Definition, updates[i].Again = now.shown(Tools, t), t.reader()
			}
		}
		f.tell(updates)
	}
}
