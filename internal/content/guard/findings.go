package guard

import (
	"cmp"
	"slices"
	"strings"
)

// maxEdits bounds the memory that one payload's findings take.
const maxEdits = 1 << 20

// An edit replaces a span.
type edit struct {
	span
	with   string
	rule   string // on one edit of each finding, for the tally
	byPath bool
}

// findings are what is to become of one payload.
type findings struct {
	verdict // Withhold or Block, if a rule asks for that
	edits   []edit
	room    room // for the edits
}

func (f *findings) reset() { f.verdict, f.edits = verdict{}, f.edits[:0] }

func (f *findings) add(e edit) {
	if len(f.edits) == maxEdits {
		f.raise(tooManyEdits)
		return
	}
	if len(f.edits) == cap(f.edits) {
		size := max(2*len(f.edits), 4) // doubling leaves less garbage than append does
		if f.action == Block || f.room.fit(size*editBytes) != nil {
			f.raise(noMemory)
			return
		}
		f.edits = append(make([]edit, 0, size), f.edits...)
	}
	f.edits = append(f.edits, e)
}

// free lets go of the edits.
func (f *findings) free() {
	f.edits = nil
	f.room.shrink(0)
}

var stars = strings.Repeat("*", longest)

// isStars reports whether an edit puts a star in the place of each byte.
func (e *edit) isStars() bool { return len(e.with) == e.to-e.from && strings.HasPrefix(e.with, "*") }

// hide acts on a number in a text that starts at that place in the payload.
func (f *findings) hide(c *candidate, at int, v verdict) {
	if f.raise(v); v.action != Mask {
		f.add(edit{span: span{at + c.span().from, at + c.span().to}, rule: v.rule})
		return
	}
	for hidden := c.in.hidden(c); len(hidden) > 0; v.rule = "" {
		n := 1
		for n < len(hidden) && hidden[n].to-hidden[0].from == n+1 { // plain digits share an edit
			n++
		}
		f.add(edit{span: span{at + hidden[0].from, at + hidden[n-1].to}, with: stars[:n], rule: v.rule})
		hidden = hidden[n:]
	}
}

// tidy sorts edits, and merges each into an earlier one that it overlaps.
func tidy(edits []edit) []edit {
	slices.SortFunc(edits, func(a, b edit) int {
		return cmp.Or(a.from-b.from, b.to-a.to, len(a.with)-len(b.with), len(b.rule)-len(a.rule))
	})
	kept := edits[:0]
	for _, e := range edits {
		switch last := len(kept) - 1; {
		case last < 0 || e.from >= kept[last].to:
			kept = append(kept, e)
		case e.to <= kept[last].to:
		case e.isStars() && kept[last].isStars():
			e.from, e.with = kept[last].to, stars[:e.to-kept[last].to]
			kept = append(kept, e)
		default:
			kept[last].to = e.to
		}
	}
	return kept
}

// applyEdits returns data itself if there are none, and never changes it.
func applyEdits(data []byte, edits []edit) []byte {
	if len(edits) == 0 {
		return data
	}
	out, at := make([]byte, 0, len(data)+8), 0
	for _, e := range tidy(edits) {
		out, at = append(append(out, data[at:e.from]...), e.with...), e.to
	}
	return append(out, data[at:]...)
}
