package envelope

import (
	"sync"

	"github.com/qifeng-gateway/qifeng/envelope/internal/lanes"
)

// An arena holds the bytes of a burst. What it has given out stays where it is when it grows.
type arena []byte

// keep returns a copy of the joined parts.
func (a *arena) keep(parts ...[]byte) []byte {
	longer := *a
	for _, part := range parts {
		longer = append(longer, part...)
	}
	return a.grown(longer)
}

// grown takes the arena with something appended, and returns what that was.
func (a *arena) grown(longer []byte) []byte {
	added := longer[len(*a):len(longer):len(longer)]
	*a = longer
	return added
}

// A link is what the chain hashes for an event: the domain, the chain hash
// before it, the payload's digest and the meta.
type link []byte

const (
	linkPrevious = len(domainEvent)
	linkPayload  = linkPrevious + len(Digest{})
	linkMeta     = linkPayload + len(Digest{})
)

// beginLink appends all but the meta, with both digests left blank.
func beginLink(dst []byte) []byte {
	return append(append(dst, domainEvent...), make([]byte, linkMeta-linkPrevious)...)
}

func (l link) previous() *[32]byte { return (*[32]byte)(l[linkPrevious:]) }
func (l link) payload() *[32]byte  { return (*[32]byte)(l[linkPayload:]) }
func (l link) meta() []byte        { return l[linkMeta:] }

// A backlog holds the events that a chain has yet to take in, because SM3 is
// many times faster on many messages at once. It is borrowed for a burst, so
// that a quiet stream holds no buffer.
type backlog struct {
	records, data   arena           // for links, and for payloads
	links, payloads []lanes.Message // each digest goes straight into the link that needs it
}

var backlogs = sync.Pool{New: func() any { return new(backlog) }}

// addLink makes l the last link of c.
func (b *backlog) addLink(l link, c *chain) {
	if n := len(b.links); n == 0 {
		*l.previous() = c.last
	} else {
		b.links[n-1].Digest = l.previous()
	}
	b.links = append(b.links, lanes.Message{Data: l, Digest: (*[32]byte)(&c.last)})
	c.events++
}

func (b *backlog) addPayload(l link, payload []byte) {
	b.payloads = append(b.payloads, lanes.Message{Data: payload, Digest: l.payload()})
}

// dropPayloads also drops the pointers, which may be to a caller's memory.
func (b *backlog) dropPayloads() {
	clear(b.payloads)
	b.payloads, b.data = b.payloads[:0], b.data[:0]
}

func (b *backlog) giveBack() {
	b.dropPayloads()
	clear(b.links)
	b.links, b.records = b.links[:0], b.records[:0]
	backlogs.Put(b)
}

// A sweep brings several streams' chains up to date together.
type sweep struct {
	payloads, chains [][]lanes.Message
}

var sweeps = sync.Pool{New: func() any { return new(sweep) }}

func (s *sweep) add(b *backlog) {
	s.payloads, s.chains = append(s.payloads, b.payloads), append(s.chains, b.links)
}

// finish hashes all that was added, and gives the sweep back.
func (s *sweep) finish() {
	lanes.Sum(s.payloads...)
	lanes.SumChains(s.chains...)
	clear(s.payloads)
	clear(s.chains)
	s.payloads, s.chains = s.payloads[:0], s.chains[:0]
	sweeps.Put(s)
}
