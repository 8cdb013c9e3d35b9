package envelope

import (
	"slices"
	"sync"

	"github.com/qifeng-gateway/qifeng/envelope/internal/lanes"
)

// A batch gathers messages, because SM3 is several times faster on many at
// once. It is borrowed for a burst, so that a quiet stream holds no buffer.
type batch struct {
	arena    []byte
	messages []lanes.Message
	digests  []Digest

	held []heldEvent // a StreamReader's
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func borrowBatch() *batch { return batches.Get().(*batch) }

func (b *batch) giveBack() {
	b.reset()
	batches.Put(b)
}

// reset also drops the pointers, which may be to a caller's memory.
func (b *batch) reset() {
	clear(b.messages)
	clear(b.held)
	b.arena, b.messages, b.held = b.arena[:0], b.messages[:0], b.held[:0]
}

// keep returns a copy of the joined parts, which holds until reset.
func (b *batch) keep(parts ...[]byte) []byte {
	arena := b.arena
	for _, part := range parts {
		arena = append(arena, part...)
	}
	return b.grown(arena)
}

// grown takes the arena with something appended, and returns what that was.
func (b *batch) grown(arena []byte) []byte {
	added := arena[len(b.arena):len(arena):len(arena)]
	b.arena = arena
	return added
}

func (b *batch) add(message []byte) { b.messages = append(b.messages, lanes.Message{Data: message}) }

// sum returns the digests of the messages added since the last call.
func (b *batch) sum() []Digest {
	b.digests = slices.Grow(b.digests[:0], len(b.messages))[:len(b.messages)]
	for i := range b.messages {
		b.messages[i].Digest = (*[32]byte)(&b.digests[i])
	}
	lanes.Sum(b.messages)
	clear(b.messages)
	b.messages = b.messages[:0]
	return b.digests
}
