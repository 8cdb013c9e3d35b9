package admission

import (
	"container/heap"
	"container/list"
	"sync"

	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
)

// A lobby pays for the connections that no call does. When it is full, the app that holds
// most gives way, at its address that holds most, with the connection that has sat there longest.
type lobby struct {
	hold               *memory.Hold
	maxBytes, maxSeats int

	mu           sync.Mutex // also guards the wings, parties and seats
	bytes, seats int        // the seats are those with a socket
	tickets      uint64
	wings        map[string]*wing // by app, of which the registry has few
	parties      map[Sender]*party
	evicted      []*seat // whose connections have yet to be cut
}

// A wing is a heap of an app's parties, with the one that gives way first on top.
type wing struct {
	bytes   int
	parties []*party
}

// A party is one sender's seats, oldest first.
type party struct {
	Sender
	wing         *wing
	bytes, index int
	seats        list.List
}

// A seat is a connection's place, or a stream's. Once it has been evicted, it cannot be taken again.
type seat struct {
	cut     func()
	sockets int // 0 for a stream
	evicted bool
	gone    chan struct{} // closed at its eviction

	party  *party // nil while it is not taken
	place  *list.Element
	ticket uint64
	bytes  int
}

// sit takes a seat anew, which may cost it or others theirs.
func (l *lobby) sit(s *seat, as Sender, bytes int) {
	l.mu.Lock()
	defer l.unlock()
	if l.remove(s); !s.evicted {
		l.add(s, as)
		l.charge(s, bytes)
	}
}

// move counts a seat that is taken as another sender's.
func (l *lobby) move(s *seat, as Sender) {
	l.mu.Lock()
	defer l.unlock()
	if bytes := s.bytes; s.party != nil && s.party.Sender != as {
		l.remove(s)
		l.add(s, as)
		l.charge(s, bytes)
	}
}

// grow does nothing to a seat that is not taken.
func (l *lobby) grow(s *seat, bytes int) {
	l.mu.Lock()
	defer l.unlock()
	l.charge(s, bytes)
}

// leave reports false for a seat that was evicted.
func (l *lobby) leave(s *seat) bool {
	l.mu.Lock()
	defer l.unlock()
	l.remove(s)
	return !s.evicted
}

// makeWay evicts one connection, if any has a seat, and the streams that come before it.
func (l *lobby) makeWay() bool {
	l.mu.Lock()
	defer l.unlock()
	before := l.seats
	for l.seats == before && before > 0 {
		l.evict()
	}
	return before > 0
}

// unlock cuts the evicted connections afterwards, since closing one waits for its reader.
func (l *lobby) unlock() {
	evicted := l.evicted
	l.evicted = nil
	l.mu.Unlock()
	for _, s := range evicted {
		close(s.gone)
		s.cut()
	}
}

func (l *lobby) charge(s *seat, bytes int) {
	for s.party != nil {
		if l.seats <= l.maxSeats && l.bytes+bytes <= l.maxBytes && l.hold.Try(bytes) == nil {
			l.count(s, bytes)
			return
		}
		l.evict()
	}
}

func (l *lobby) evict() {
	var fullest *wing
	for _, w := range l.wings {
		if len(w.parties) > 0 && (fullest == nil || w.bytes > fullest.bytes) {
			fullest = w
		}
	}
	s := fullest.parties[0].oldest()
	l.remove(s)
	s.evicted, l.evicted = true, append(l.evicted, s)
}

func (l *lobby) add(s *seat, as Sender) {
	if l.wings[as.App] == nil {
		l.wings[as.App] = new(wing)
	}
	p, seated := l.parties[as]
	if !seated {
		p = &party{Sender: as, wing: l.wings[as.App]}
		l.parties[as] = p
	}
	l.seats += s.sockets
	l.tickets++
	if s.party, s.place, s.ticket = p, p.seats.PushBack(s), l.tickets; !seated {
		heap.Push(p.wing, p)
	}
}

func (l *lobby) remove(s *seat) {
	p := s.party
	if p == nil {
		return
	}
	l.hold.Give(s.bytes)
	l.count(s, -s.bytes)
	l.seats -= s.sockets
	if p.seats.Len() == 1 {
		heap.Remove(p.wing, p.index)
		delete(l.parties, p.Sender)
	} else {
		p.seats.Remove(s.place)
		heap.Fix(p.wing, p.index)
	}
	s.party, s.place = nil, nil
}

func (l *lobby) count(s *seat, bytes int) {
	p := s.party
	s.bytes, p.bytes, p.wing.bytes, l.bytes = s.bytes+bytes, p.bytes+bytes, p.wing.bytes+bytes, l.bytes+bytes
	heap.Fix(p.wing, p.index)
}

func (p *party) oldest() *seat { return p.seats.Front().Value.(*seat) }

func (w *wing) Len() int { return len(w.parties) }

func (w *wing) Less(i, j int) bool {
	a, b := w.parties[i], w.parties[j]
	return a.bytes > b.bytes || a.bytes == b.bytes && a.oldest().ticket < b.oldest().ticket
}

func (w *wing) Swap(i, j int) {
	w.parties[i], w.parties[j] = w.parties[j], w.parties[i]
	w.parties[i].index, w.parties[j].index = i, j
}

func (w *wing) Push(p any) {
	p.(*party).index = len(w.parties)
	w.parties = append(w.parties, p.(*party))
}

func (w *wing) Pop() any {
	last := len(w.parties) - 1
	p := w.parties[last]
	w.parties[last], w.parties = nil, w.parties[:last]
	return p
}
