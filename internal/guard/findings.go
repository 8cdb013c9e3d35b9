package guard

import (
	"cmp"
	"slices"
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
}

func (f *findings) reset() { f.verdict, f.edits = verdict{}, f.edits[:0] }

func (f *findings) add(e edit) {
	if len(f.edits) == maxEdits {
		f.raise(verdict{Block, "the limit on edits"})
		return
	}
	f.edits = append(f.edits, e)
}

// act calls replace for each part of a number that a verdict hides.
func act(digits []digit, v verdict, replace func(edit)) {
	if v.action != Mask {
		replace(edit{span: span{digits[0].from, digits[len(digits)-1].to}, rule: v.rule})
		return
	}
	for _, d := range digits[shownFirst : len(digits)-shownLast] {
		replace(edit{span: d.span, with: "*", rule: v.rule})
		v.rule = ""
	}
}

// tidy sorts edits, and merges each into an earlier one that it overlaps.
func tidy(edits []edit) []edit {
	slices.SortFunc(edits, func(a, b edit) int { return cmp.Or(a.from-b.from, b.to-a.to, len(a.with)-len(b.with)) })
	kept := edits[:0]
	for _, e := range edits {
		if last := len(kept) - 1; last >= 0 && e.from < kept[last].to {
			kept[last].to = max(kept[last].to, e.to)
		} else {
			kept = append(kept, e)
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
