package lanes

import (
	"encoding/binary"
	"math/bits"
	"sync"

	"github.com/emmansun/gmsm/sm3"
)

const (
	maxLanes = 16
	// maxRun keeps a call short, because the scheduler cannot preempt assembly.
	maxRun = 64 * sm3.BlockSize
	// turn is how many messages of a chain are hashed before it queues again.
	turn = 16
)

// A machine is a kernel's memory. It is too large for the stack of every stream.
type machine struct {
	state  [8][maxLanes]uint32
	words  [69][maxLanes]uint32
	blocks [maxLanes]*byte
	lanes  [maxLanes]lane
	ends   [maxLanes][2 * sm3.BlockSize]byte

	*kernel
	busy  uint        // a bit for each lane
	queue [][]Message // chains, and what is left of them after a turn
}

// A lane reads a message's whole blocks where they lie. Unless its padding lies
// there too, a padded copy of its end follows. So a kernel never reads past a message.
type lane struct {
	chain      []Message // of which the first is under way
	now, later []byte
}

// idling is for lanes without a message, which must read something.
var idling [maxRun]byte

var machines = sync.Pool{New: func() any { return new(machine) }}

func borrowMachine(k *kernel) *machine {
	m := machines.Get().(*machine)
	m.kernel = k
	return m
}

// giveBack drops the pointers, since the pool must not keep a message alive.
func (m *machine) giveBack() {
	clear(m.queue)
	m.blocks, m.queue = [maxLanes]*byte{}, m.queue[:0]
	machines.Put(m)
}

func (m *machine) full() bool { return m.busy == 1<<m.kernel.lanes-1 }

// add gives a chain a free lane.
func (m *machine) add(chain []Message) {
	i := uint(bits.TrailingZeros(^m.busy))
	m.busy |= 1 << i
	m.start(i, chain)
}

func (m *machine) start(i uint, chain []Message) {
	s, l, message := &m.state, &m.lanes[i], chain[0].Data
	s[0][i], s[1][i], s[2][i], s[3][i] = 0x7380166f, 0x4914b2b9, 0x172442d7, 0xda8a0600
	s[4][i], s[5][i], s[6][i], s[7][i] = 0xa96f30bc, 0x163138aa, 0xe38dee4d, 0xb0fb0e4e
	if l.chain = chain; chain[0].Padded {
		l.now = message[:paddedSize(len(message))]
		return
	}
	whole := len(message) &^ (sm3.BlockSize - 1)
	l.now, l.later = message[:whole], Pad(append(m.ends[i][:0], message[whole:]...), len(message))
	if whole == 0 {
		l.now, l.later = l.later, nil
	}
}

// run compresses as far as every busy lane can go.
func (m *machine) run() {
	size := maxRun
	for i := range m.lanes {
		if now := m.lanes[i].now; len(now) > 0 {
			m.blocks[i], size = &now[0], min(size, len(now))
		} else {
			m.blocks[i] = &idling[0]
		}
	}
	m.compress(&m.state, &m.blocks, &m.words, size/sm3.BlockSize)
	for busy := m.busy; busy != 0; busy &= busy - 1 {
		i := uint(bits.TrailingZeros(busy))
		switch l := &m.lanes[i]; {
		case len(l.now) > size:
			l.now = l.now[size:]
		case l.later != nil:
			l.now, l.later = l.later, nil
		default:
			m.finish(i)
		}
	}
}

func (m *machine) finish(i uint) {
	s, l := &m.state, &m.lanes[i]
	digest, rest := l.chain[0].Digest, l.chain[1:]
	binary.BigEndian.PutUint64(digest[0:], uint64(s[0][i])<<32|uint64(s[1][i]))
	binary.BigEndian.PutUint64(digest[8:], uint64(s[2][i])<<32|uint64(s[3][i]))
	binary.BigEndian.PutUint64(digest[16:], uint64(s[4][i])<<32|uint64(s[5][i]))
	binary.BigEndian.PutUint64(digest[24:], uint64(s[6][i])<<32|uint64(s[7][i]))
	if len(rest)%turn != 0 {
		m.start(i, rest)
		return
	}
	l.chain, l.now = nil, nil
	if m.busy &^= 1 << i; len(rest) > 0 {
		m.queue = append(m.queue, rest)
	}
}
