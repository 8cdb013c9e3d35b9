package envelope

import (
	"sync"

	"github.com/qifeng-gateway/qifeng/envelope/internal/lanes"
)

// An arena holds the messages of a burst, each with its padding. They stay where they are when it grows.
type arena []byte

// keep returns a copy of the joined parts.
func (a *arena) keep(parts ...[]byte) []byte {
	longer := *a
	for _, part := range parts {
		longer = append(longer, part...)
	}
	return a.grown(longer)
}

// grown takes the arena with a message appended, and returns that message.
func (a *arena) grown(longer []byte) []byte {
	start, end := len(*a), len(longer)
	*a = lanes.Pad(longer, end-start)
	return (*a)[start:end:len(*a)]
}

// emptied lets go of memory that only an earlier, far larger burst needed. A busy pool would keep it for ever.
func (a arena) emptied() arena {
	if cap(a) > max(128<<10, 16*len(a)) {
		return nil
	}
	return a[:0]
}

// A link is what the chain hashes for an event: the domain, the chain hash
// before it, the payload's digest and the meta.
type link []byte

const (
	linkPrevious = len(domainEvent)
	linkPayload  = linkPrevious + len(Digest{})
	linkMeta     = linkPayload + len(Digest{})
)

// blankLink comes before the meta. The digests are filled in as they become known.
var blankLink = append([]byte(domainEvent), make([]byte, linkMeta-linkPrevious)...)

func (l link) previous() *[32]byte { return (*[32]byte)(l[linkPrevious:]) }
func (l link) payload() *[32]byte  { return (*[32]byte)(l[linkPayload:]) }
func (l link) meta() []byte        { return l[linkMeta:] }

// A backlog holds the events that a chain has yet to take in, because SM3 is
// many times faster on many messages at once. It is borrowed for a burst, so
// that a quiet stream holds no buffer.
type backlog struct {
	records, data   arena           // for links, and for payloads
	links, payloads []lanes.Message // each digest goes straight into the link that needs it
	climb           []lanes.Message // from a seal's leaf to its root
	root            [32]byte
	held            []heldEvent    // a StreamReader's
	hashed          sync.WaitGroup // for one that has joined a meeting
}

var backlogs = sync.Pool{New: func() any { return new(backlog) }}

func borrowBacklog() *backlog { return backlogs.Get().(*backlog) }

// giveBack drops the pointers, which would keep a stream and outgrown arenas alive.
func (b *backlog) giveBack() {
	b.records, b.data, b.root = b.records.emptied(), b.data.emptied(), Digest{}
	b.dropMessages()
	b.held = emptied(b.held)
	backlogs.Put(b)
}

func (b *backlog) dropMessages() {
	b.links, b.payloads, b.climb = emptied(b.links), emptied(b.payloads), emptied(b.climb)
}

func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

// addLink makes l the last link of c, whose hash is blank until it has been computed.
func (b *backlog) addLink(l link, c *chain) {
	if n := len(b.links); n == 0 {
		*l.previous(), c.last = c.last, Digest{}
	} else {
		b.links[n-1].Digest = l.previous()
	}
	b.links = appendMessage(b.links, l, (*[32]byte)(&c.last))
	c.events++
}

// addPayload takes a message of the arena's.
func (b *backlog) addPayload(payload []byte, digest *[32]byte) {
	b.payloads = appendMessage(b.payloads, payload, digest)
}

// appendMessage fills the message in place, since copying a literal would wait for all earlier stores.
func appendMessage(messages []lanes.Message, data []byte, digest *[32]byte) []lanes.Message {
	messages = append(messages, lanes.Message{})
	m := &messages[len(messages)-1]
	m.Data, m.Digest, m.Padded = data, digest, true
	return messages
}

// Payloads are hashed once this many are pending, which fills the lanes and is still in cache.
const pendingPayloads = 32

// sumAlone hashes all that is pending, without other streams.
func (b *backlog) sumAlone() {
	lanes.Sum(b.payloads)
	lanes.SumChains(b.links, b.climb)
}

func (b *backlog) sumPayloads() {
	lanes.Sum(b.payloads)
	b.payloads = emptied(b.payloads)
}
