package catalogue

import (
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// A pattern gives its entry to the tools whose names fit it.
type pattern struct {
	text  string
	entry *Entry
}

// patterns are filed under the text before their first *, so that a name is tried against few.
type patterns struct {
	byStart map[string][]pattern
	lengths []int // of those starts, in order
}

// disputed is the entry of a tool that fits patterns which disagree. Nobody may use it.
var disputed = new(Entry)

// Disputed reports whether it stands for a tool that fits several patterns, of which none is the narrowest.
func (e *Entry) Disputed() bool { return e == disputed }

func (p *patterns) add(text string, e *Entry) {
	if p.byStart == nil {
		p.byStart = map[string][]pattern{}
	}
	start, _, _ := strings.Cut(text, "*")
	p.byStart[start] = append(p.byStart[start], pattern{text, e})
	if at, known := slices.BinarySearch(p.lengths, len(start)); !known {
		p.lengths = slices.Insert(p.lengths, at, len(start))
	}
}

// find returns the pattern that classes a tool, if any does. One that is classed L3 beats all, and otherwise
// a narrower beats a wider. It never goes by their order, which would let a new file open a tool to more callers.
func (p *patterns) find(tool string) pattern {
	fitting := make([]pattern, 0, 4)
	for _, length := range p.lengths {
		if length > len(tool) {
			break
		}
		for _, candidate := range p.byStart[tool[:length]] {
			if !call.Matches(candidate.text, tool) {
				continue
			} else if candidate.entry.Impact == call.Binding {
				return candidate
			}
			fitting = append(fitting, candidate)
		}
	}
	var best pattern
	for _, candidate := range fitting {
		if !slices.ContainsFunc(fitting, func(other pattern) bool { return other.entry != candidate.entry && !candidate.within(other) }) &&
			(best.entry == nil || candidate.within(best)) {
			best = candidate
		}
	}
	if best.entry == nil && len(fitting) > 0 {
		best.entry = disputed
	}
	return best
}

// within reports whether the other pattern takes all that this one does, and more.
func (p pattern) within(other pattern) bool {
	return call.Matches(other.text, p.text) && !call.Matches(p.text, other.text)
}
