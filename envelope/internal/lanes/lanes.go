// Package lanes computes SM3 on many messages at once, and SM4 on many blocks,
// one in each lane of the processor's vectors. Where that would not pay, and
// in a purego build, it leaves the work to gmsm.
package lanes

import (
	"encoding/binary"
	"math/bits"

	"github.com/emmansun/gmsm/sm3"
)

// A Message is something to hash, and the place for its digest.
type Message struct {
	Data   []byte
	Digest *[sm3.Size]byte
	// Padded says that what Pad appends follows Data, within its capacity. That saves a copy.
	Padded bool
}

// Pad appends SM3's padding for a message of that size.
func Pad(dst []byte, size int) []byte {
	dst = append(dst, padding[:paddedSize(size)-size]...)
	binary.BigEndian.PutUint64(dst[len(dst)-8:], 8*uint64(size))
	return dst
}

var padding = [sm3.BlockSize + 8]byte{0x80}

// paddedSize allows for the end marker and the length.
func paddedSize(size int) int { return (size + 1 + 8 + sm3.BlockSize - 1) &^ (sm3.BlockSize - 1) }

// Sum hashes all messages of all groups, in any order.
func Sum(groups ...[]Message) { best.sum(groups) }

// SumChains hashes the messages of each chain in order, so that a message's
// digest may lie in the data of the next.
func SumChains(chains ...[]Message) { best.sumChains(chains) }

// Width is how many messages are hashed at once.
func Width() int { return best.lanes }

// A kernel compresses count blocks, at least one, in each of its lanes.
type kernel struct {
	name  string
	lanes int
	// breakEven is how many busy lanes it takes to beat gmsm.
	breakEven int
	compress  func(state *[8][maxLanes]uint32, blocks *[maxLanes]*byte, words *[69][maxLanes]uint32, count int)
}

// kernels are those that this processor can run, best first.
var (
	kernels = append(sm3Kernels(), kernel{name: "gmsm", lanes: 1})
	best    = &kernels[0]
)

// sum gives each lane the next message as soon as it has finished one.
func (k *kernel) sum(groups [][]Message) {
	if k.compress == nil {
		sumAlone(groups...)
		return
	}
	total := 0
	for _, group := range groups {
		for i := range group {
			total += paddedSize(len(group[i].Data))
		}
	}
	m := borrowMachine(k)
	for _, group := range groups {
		for i := range group {
			if paddedSize(len(group[i].Data))*k.breakEven > total { // it would run on among empty lanes
				sumAlone(group[i : i+1])
				continue
			}
			for m.full() {
				m.run()
			}
			m.add(group[i : i+1])
		}
	}
	for m.busy != 0 {
		m.run()
	}
	m.giveBack()
}

// sumChains has the chains take turns, so that they end together even if there are more than lanes.
func (k *kernel) sumChains(chains [][]Message) {
	if k.compress == nil {
		sumAlone(chains...)
		return
	}
	m := borrowMachine(k)
	for _, chain := range chains {
		if len(chain) > 0 {
			m.queue = append(m.queue, chain)
		}
	}
	for next := 0; next < len(m.queue) || m.busy != 0; {
		if next == len(m.queue) || m.full() {
			m.run()
			continue
		}
		if chain := m.queue[next]; len(m.queue)-next+bits.OnesCount(m.busy) < k.breakEven {
			sumAlone(chain)
		} else {
			m.add(chain)
		}
		next++
	}
	m.giveBack()
}

func sumAlone(groups ...[]Message) {
	for _, group := range groups {
		for _, m := range group {
			*m.Digest = sm3.Sum(m.Data)
		}
	}
}
