package tasks

import (
	"slices"
	"sync"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// A feed keeps its latest commit, and earlier events up to this many bytes, or its share of TailMemory.
const tailBytes = 256 << 10

// A feed tells a task's readers of changes. While this gateway records the task,
// it also spares those that keep up a trip to the store.
type feed struct {
	name  string
	users int // guarded by feeds

	mu       sync.Mutex
	version  uint64 // counts the changes
	waiting  []relay.Driver
	outage   error     // until the next tick
	recorder *recorder // the rest holds only while there is one
	log      ledger.Log
	before   envelope.Cursor // the event that tail follows
	tail     []tasklog.Event
	bytes    int
	busy     bool // since the last tick
}

// publish shows events that have been committed.
func (f *feed) publish(r *recorder, after envelope.Cursor, events []tasklog.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.recorder != r || f.log.Last != after {
		f.before, f.tail, f.bytes = after, nil, 0
	}
	for room := min(tailBytes, r.TailMemory/max(r.Busy(), 1)); f.bytes > room; {
		f.before, f.bytes, f.tail = f.tail[0].Cursor, f.bytes-len(f.tail[0].Data), f.tail[1:]
	}
	for i := range events {
		f.bytes += len(events[i].Data)
	}
	f.recorder, f.log, f.tail, f.busy = r, r.writer.Log, append(f.tail, events...), true
	f.signal()
}

// withdraw sends the readers back to the store. An outage also ends their wait.
func (f *feed) withdraw(r *recorder, outage error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.recorder == r {
		f.recorder, f.tail = nil, nil
	}
	f.outage = outage
	f.signal()
}

func (f *feed) signal() {
	f.version++
	for _, d := range f.waiting {
		d.Wake()
	}
	clear(f.waiting)
	f.waiting = f.waiting[:0]
}

// stand returns the version, and why there may be no other.
func (f *feed) stand() (version uint64, outage error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.version, f.outage
}

// await has d woken at the next change, unless there has been one since that version.
func (f *feed) await(version uint64, d relay.Driver) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.version != version {
		d.Wake()
	} else if !slices.Contains(f.waiting, d) {
		f.waiting = append(f.waiting, d)
	}
}

// forget lets go of a driver, which a quiet task would otherwise keep.
func (f *feed) forget(d relay.Driver) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.waiting = slices.DeleteFunc(f.waiting, func(other relay.Driver) bool { return other == d })
}

// read returns all that follows a cursor, if the feed holds that very point.
func (f *feed) read(after envelope.Cursor) (log ledger.Log, events []tasklog.Event, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	skip := after.Seq - f.before.Seq
	if f.recorder == nil || after != f.before && (skip-1 >= uint64(len(f.tail)) || f.tail[skip-1].Cursor != after) {
		return log, nil, false
	}
	return f.log, f.tail[skip:], true
}

// feeds has the feed of each task that is being read or recorded here.
type feeds struct {
	mu     sync.Mutex
	byName map[string]*feed
}

func (s *feeds) join(task tasklog.Task) *feed {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := task.Name()
	if s.byName == nil {
		s.byName = map[string]*feed{}
	}
	if s.byName[name] == nil {
		s.byName[name] = &feed{name: name}
	}
	s.byName[name].users++
	return s.byName[name]
}

func (s *feeds) leave(f *feed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.users--; f.users == 0 {
		delete(s.byName, f.name)
	}
}

func (s *feeds) wake(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.byName[name]; f != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.recorder == nil {
			f.signal()
		}
	}
}

// tick has the readers of other gateways' tasks look again, and empties quiet feeds.
func (s *feeds) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.byName {
		f.mu.Lock()
		if f.recorder == nil {
			f.signal()
		} else if !f.busy {
			f.before, f.tail, f.bytes = f.log.Last, nil, 0
		}
		f.busy, f.outage = false, nil
		f.mu.Unlock()
	}
}
