package guard

import (
	"bytes"
	"slices"
)

const (
	maxPreamble = 256
	// relearnAfter is how many events share one preamble, in case the stream has changed its subject.
	relearnAfter = 64
)

// A preamble is the start of an earlier event of a stream. Most events open alike, as with MCP's version, method
// and token. Members that meant nothing to the guard then mean nothing after the same bytes, and are not read again.
type preamble struct {
	text []byte
	// idle are runs of such members, each from an object's start to a comma, in the order of their ends.
	idle     []span
	shared   []span // those that the present event has too
	events   int
	learning bool
}

func (p *preamble) begin(event []byte) {
	if p.learning = p.events%relearnAfter == 0; p.learning {
		p.text, p.idle = append(p.text[:0], event[:min(len(event), maxPreamble)]...), p.idle[:0]
	}
	p.events++
	for p.shared = p.idle; len(p.shared) > 0 && !bytes.HasPrefix(event, p.text[:p.shared[len(p.shared)-1].to]); {
		p.shared = p.shared[:len(p.shared)-1]
	}
}

func (p *preamble) learn(members span) {
	if members.to <= len(p.text) {
		p.idle = append(p.idle, members)
	}
}

// skip returns where to read on in the object whose members start at a place.
func (p *preamble) skip(start int) int {
	for _, members := range slices.Backward(p.shared) {
		if members.from == start {
			return members.to
		}
	}
	return start
}
