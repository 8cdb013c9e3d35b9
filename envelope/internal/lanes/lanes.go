// Package lanes computes the SM3 of many independent messages at once, one in
// each lane of the processor's vectors. Where that would not pay, and in a
// purego build, it leaves them to gmsm.
package lanes

import (
	"encoding/binary"
	"math"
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

// Sum sets digests[i] to the SM3 of messages[i].
func Sum[D ~[sm3.Size]byte](digests []D, messages [][]byte) {
	if len(kernels) > 0 && len(messages) >= kernels[0].breakEven {
		sumWith(&kernels[0], digests, messages)
		return
	}
	for i, message := range messages {
		digests[i] = sm3.Sum(message)
	}
}

// sumWith gives each lane the next message as soon as it has finished one.
func sumWith[D ~[sm3.Size]byte](k *kernel, digests []D, messages [][]byte) {
	total := 0
	for _, message := range messages {
		total += paddedSize(len(message))
	}
	m := machines.Get().(*machine)
	for next, busy := 0, 0; next < len(messages) || busy > 0; {
		for i := 0; i < k.lanes && next < len(messages); {
			switch message := messages[next]; {
			case m.lanes[i].busy():
				i++
				continue
			case paddedSize(len(message))*k.breakEven > total: // it would run on among empty lanes
				digests[next] = sm3.Sum(message)
			default:
				m.start(i, next, message)
				busy++
			}
			next++
		}
		if busy == 0 {
			break
		}
		for _, i := range m.run(k) {
			m.digest(i, digests[m.lanes[i].message][:])
			busy--
		}
	}
	m.blocks = [maxLanes]*byte{} // the pool must not keep a message alive
	machines.Put(m)
}

// paddedSize allows for the end marker and the length.
func paddedSize(size int) int { return (size + 1 + 8 + sm3.BlockSize - 1) &^ (sm3.BlockSize - 1) }

// A machine is a kernel's memory. It is too large for the stack of every stream.
type machine struct {
	state    [8][maxLanes]uint32
	words    [69][maxLanes]uint32
	blocks   [maxLanes]*byte
	lanes    [maxLanes]lane
	finished [maxLanes]int
}

var machines = sync.Pool{New: func() any { return new(machine) }}

// A lane reads a message's whole blocks where they lie, and then a padded copy
// of its end. So a kernel never reads past a message.
type lane struct {
	message    int
	now, later []byte
	end        [2 * sm3.BlockSize]byte
}

func (l *lane) busy() bool { return len(l.now) > 0 }

var initialState = [8]uint32{0x7380166f, 0x4914b2b9, 0x172442d7, 0xda8a0600, 0xa96f30bc, 0x163138aa, 0xe38dee4d, 0xb0fb0e4e}

func (m *machine) start(i, index int, message []byte) {
	for word, value := range &initialState {
		m.state[word][i] = value
	}
	l, whole := &m.lanes[i], len(message)&^(sm3.BlockSize-1)
	clear(l.end[:])
	end := l.end[:paddedSize(len(message))-whole]
	end[copy(end, message[whole:])] = 0x80
	binary.BigEndian.PutUint64(end[len(end)-8:], 8*uint64(len(message)))
	l.message, l.now, l.later = index, message[:whole], end
	l.advance(0)
}

func (l *lane) advance(size int) {
	if l.now = l.now[size:]; len(l.now) == 0 {
		l.now, l.later = l.later, nil
	}
}

// maxRun keeps a call short, because the scheduler cannot preempt assembly.
const maxRun = 256 * sm3.BlockSize

// run compresses as far as every busy lane can go, and returns those that finished.
func (m *machine) run(k *kernel) []int {
	lanes, size, shortest := m.lanes[:k.lanes], math.MaxInt, 0
	for i := range lanes {
		if l := &lanes[i]; l.busy() && len(l.now) < size {
			size, shortest = len(l.now), i
		}
	}
	size = min(size, maxRun)
	for i := range lanes {
		if lanes[i].busy() {
			m.blocks[i] = &lanes[i].now[0]
		} else {
			m.blocks[i] = &lanes[shortest].now[0] // it must read something
		}
	}
	k.compress(&m.state, &m.blocks, &m.words, size/sm3.BlockSize)
	finished := m.finished[:0]
	for i := range lanes {
		if l := &lanes[i]; l.busy() {
			if l.advance(size); !l.busy() {
				finished = append(finished, i)
			}
		}
	}
	return finished
}

func (m *machine) digest(i int, dst []byte) {
	for word := range m.state {
		binary.BigEndian.PutUint32(dst[4*word:], m.state[word][i])
	}
}
