// Package lanes computes the SM3 of many independent messages at once, one in
// each lane of the processor's vectors. Where that would not pay, and in a
// purego build, it leaves them to gmsm.
package lanes

import (
	"encoding/binary"
	"math"
	"math/bits"
	"sync"

	"github.com/emmansun/gmsm/sm3"
)

const maxLanes = 16

// A kernel compresses count blocks, at least one, in each of its lanes.
type kernel struct {
	name  string
	lanes int
	// breakEven is how many busy lanes it takes to beat gmsm.
	breakEven int
	compress  func(state *[8][maxLanes]uint32, blocks *[maxLanes]*byte, words *[69][maxLanes]uint32, count int)
}

// kernels are those that this processor can run, best first.
var kernels = supported()

// A Message is something to hash, and the place for its digest.
type Message struct {
	Data   []byte
	Digest *[sm3.Size]byte
}

func (m *Message) sumAlone() { *m.Digest = sm3.Sum(m.Data) }

// Sum hashes all messages of all groups, in any order.
func Sum(groups ...[]Message) { sumWith(kernels, groups, false) }

// SumChains hashes the messages of each chain in order, so that a message's
// digest may lie in the data of the next.
func SumChains(chains ...[]Message) { sumWith(kernels, chains, true) }

// sumWith gives each lane the next job as soon as it has finished one.
func sumWith(kernels []kernel, groups [][]Message, chained bool) {
	if len(kernels) == 0 {
		for _, group := range groups {
			sumAlone(group)
		}
		return
	}
	k, m := &kernels[0], machines.Get().(*machine)
	defer machines.Put(m)
	total := 0
	for _, group := range groups {
		total += work(group)
	}
	for _, group := range groups {
		for len(group) > 0 {
			job := group[:1]
			if chained {
				job = group
			}
			group = group[len(job):]
			if work(job)*k.breakEven > total { // it would run on among empty lanes
				sumAlone(job)
				continue
			}
			for m.busy == 1<<k.lanes-1 {
				m.run(k)
			}
			m.start(bits.TrailingZeros(^m.busy), job)
		}
	}
	for m.busy != 0 {
		m.run(k)
	}
	m.blocks = [maxLanes]*byte{} // the pool must not keep a message alive
}

func sumAlone(messages []Message) {
	for i := range messages {
		messages[i].sumAlone()
	}
}

func work(messages []Message) (size int) {
	for i := range messages {
		size += paddedSize(len(messages[i].Data))
	}
	return size
}

// paddedSize allows for the end marker and the length.
func paddedSize(size int) int { return (size + 1 + 8 + sm3.BlockSize - 1) &^ (sm3.BlockSize - 1) }

// A machine is a kernel's memory. It is too large for the stack of every stream.
type machine struct {
	state  [8][maxLanes]uint32
	words  [69][maxLanes]uint32
	blocks [maxLanes]*byte
	lanes  [maxLanes]lane
	busy   uint // a bit for each lane
}

var machines = sync.Pool{New: func() any { return new(machine) }}

// A lane reads a message's whole blocks where they lie, and then a padded copy
// of its end. So a kernel never reads past a message.
type lane struct {
	job        []Message // of which the first is under way
	now, later []byte
	end        [2 * sm3.BlockSize]byte
}

var initialState = [8]uint32{0x7380166f, 0x4914b2b9, 0x172442d7, 0xda8a0600, 0xa96f30bc, 0x163138aa, 0xe38dee4d, 0xb0fb0e4e}

func (m *machine) start(i int, job []Message) {
	for word, value := range &initialState {
		m.state[word][i] = value
	}
	message := job[0].Data
	l, whole := &m.lanes[i], len(message)&^(sm3.BlockSize-1)
	clear(l.end[:])
	end := l.end[:paddedSize(len(message))-whole]
	end[copy(end, message[whole:])] = 0x80
	binary.BigEndian.PutUint64(end[len(end)-8:], 8*uint64(len(message)))
	l.job, l.now, l.later = job, message[:whole], end
	l.advance(0)
	m.busy |= 1 << i
}

func (l *lane) advance(size int) {
	if l.now = l.now[size:]; len(l.now) == 0 {
		l.now, l.later = l.later, nil
	}
}

// maxRun keeps a call short, because the scheduler cannot preempt assembly.
const maxRun = 256 * sm3.BlockSize

// run compresses as far as every busy lane can go.
func (m *machine) run(k *kernel) {
	lanes, size, shortest := m.lanes[:k.lanes], math.MaxInt, 0
	for i := range lanes {
		if l := &lanes[i]; len(l.now) > 0 && len(l.now) < size {
			size, shortest = len(l.now), i
		}
	}
	size = min(size, maxRun)
	for i := range lanes {
		if len(lanes[i].now) > 0 {
			m.blocks[i] = &lanes[i].now[0]
		} else {
			m.blocks[i] = &lanes[shortest].now[0] // it must read something
		}
	}
	k.compress(&m.state, &m.blocks, &m.words, size/sm3.BlockSize)
	for i := range lanes {
		if l := &lanes[i]; len(l.now) > 0 {
			if l.advance(size); len(l.now) == 0 {
				m.finish(i)
			}
		}
	}
}

func (m *machine) finish(i int) {
	l := &m.lanes[i]
	for word := range m.state {
		binary.BigEndian.PutUint32(l.job[0].Digest[4*word:], m.state[word][i])
	}
	if len(l.job) > 1 {
		m.start(i, l.job[1:])
		return
	}
	l.job = nil
	m.busy &^= 1 << i
}
