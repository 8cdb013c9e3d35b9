package guard

import (
	"bytes"
	"hash/maphash"
	"maps"
	"slices"
)

const (
	// maxMembers is the most members of a stream's events that are followed at one time.
	maxMembers = 1024
	// maxIdleEvents is how many events a member is followed through that lack it.
	maxIdleEvents = 256
)

var seed = maphash.MakeSeed()

// members follows the texts of a stream that is not recorded. A member's text may go on
// in the same member of a later event, and an event that is no JSON in the next of that kind.
type members struct {
	byKey   map[memberKey]*member
	latest  *member // which is mostly the next too
	layout  layout
	events  int
	current []*member // those of the present event
}

// A memberKey stands for a member's name, its parent's and its depth.
type memberKey struct {
	name, parent uint64
	depth        int
}

type member struct {
	thread
	depth       int
	event       int  // the latest that had it
	first, last span // of its texts there. They differ in a list, whose elements are no pieces of one text.
}

// begin starts an event.
func (m *members) begin() {
	m.current = m.current[:0]
	if m.events++; m.events%maxIdleEvents == 0 {
		m.latest = nil
		maps.DeleteFunc(m.byKey, func(_ memberKey, old *member) bool {
			return m.events-old.event > maxIdleEvents && len(old.pieces) == 0 && !old.paths.isBusy()
		})
	}
}

// note takes a text of the present event, and returns its member's tracker.
func (m *members) note(names [][]byte, text span) *tracker {
	own := names[max(0, len(names)-2):]
	if m.latest == nil || m.latest.depth != len(names) || !slices.EqualFunc(m.latest.names, own, bytes.Equal) {
		if m.latest = m.find(own, len(names)); m.latest == nil {
			return nil
		}
	}
	m.take(m.latest, text)
	m.layout.add(text, m.latest)
	return &m.latest.paths
}

func (m *members) take(noted *member, text span) {
	if noted.last = text; noted.event != m.events {
		noted.event, noted.first, m.current = m.events, text, append(m.current, noted)
	}
}

// find returns nil for a member that there is no room for.
func (m *members) find(names [][]byte, depth int) *member {
	key := memberKey{depth: depth}
	for _, name := range names {
		key.parent, key.name = key.name, maphash.Bytes(seed, lastBytes(name, labelWindow))
	}
	found := m.byKey[key]
	if found == nil && len(m.byKey) < maxMembers {
		found = &member{depth: depth}
		for _, name := range names {
			found.names = append(found.names, bytes.Clone(lastBytes(name, labelWindow)))
		}
		m.byKey[key] = found
	}
	return found
}

// retract forgets the texts of an event that has turned out to be no JSON.
func (m *members) retract() {
	for _, noted := range m.current {
		noted.event--
	}
	m.current = m.current[:0]
}

// inspectAndFollow also adds an event's texts to their threads, and appends those that it is still a piece of.
func (in *inspector) inspectAndFollow(threads []*thread, data []byte, found *findings) []*thread {
	m := in.members
	m.begin()
	if m.layout.fits(data) {
		for i := range m.layout.slots {
			if s := &m.layout.slots[i]; s.text != nil {
				m.take(s.text, s.span)
			}
		}
	} else {
		in.inspectEvent(data, found)
	}
	for _, t := range m.current {
		t.add(in, data[t.first.from:t.first.to], found, t.first.from)
		if t.last != t.first {
			t.finish(&in.detector)
			t.restart()
			t.add(in, data[t.last.from:t.last.to], found, t.last.from)
		}
		if len(t.pieces) > 0 {
			threads = append(threads, &t.thread)
		}
	}
	return threads
}

func (in *inspector) inspectEvent(data []byte, found *findings) {
	m := in.members
	m.layout.slots, m.layout.valid = m.layout.slots[:0], false
	if len(in.paths) > 0 && in.dialect == Plain {
		if whole := m.find(nil, 0); whole != nil {
			in.tracked = whole.paths.track(in, data, 0, found)
		}
	}
	if hasProse := in.inspect(data, found); hasProse {
		m.retract()
		m.note(nil, span{0, len(data)})
	} else if len(in.paths) == 0 && found.action == Pass && len(found.edits) == 0 && in.work.refusal.action == Pass {
		m.layout.learn(data)
	}
	in.tracked = false
}

func (m *members) finish(d *detector) {
	for _, t := range m.byKey {
		t.stall(d)
		t.finish(d)
	}
}
