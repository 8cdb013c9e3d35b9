package guard

import (
	"bytes"
	"slices"
)

// The most bytes around its slots, and the most slots, in a layout.
const maxLayoutBytes, maxSlots = 512, 16

// A layout is what a stream's latest event had around its numbers and its texts, if the guard found nothing in it.
// Most events are laid out alike. One whose slots are plainly harmless too needs no walk through its JSON.
type layout struct {
	fixed []byte
	slots []slot
	valid bool
}

// A slot is a value that may differ from event to event.
type slot struct {
	span           // in the present event
	before int     // bytes of the layout since the previous one
	text   *member // nil for a number or a literal
}

func (l *layout) add(value span, text *member) {
	if len(l.slots) <= maxSlots {
		l.slots = append(l.slots, slot{span: value, text: text})
	}
}

// learn takes the event whose slots have been added.
func (l *layout) learn(event []byte) {
	l.fixed = l.fixed[:0]
	at := 0
	for i, s := range l.slots {
		if s.text != nil && s.text.first != s.text.last || len(l.fixed)+s.from-at > maxLayoutBytes { // a list's texts are also read as one
			return
		}
		l.slots[i].before, l.fixed, at = s.from-at, append(l.fixed, event[at:s.from]...), s.to
	}
	if l.valid = len(l.slots) <= maxSlots && len(l.fixed)+len(event)-at <= maxLayoutBytes; l.valid {
		l.fixed = append(l.fixed, event[at:]...)
	}
}

// fits reports whether an event has the layout, and nothing to hide in its slots.
func (l *layout) fits(event []byte) bool {
	if !l.valid {
		return false
	}
	fixed, rest := l.fixed, event
	for i := range l.slots {
		s := &l.slots[i]
		if !bytes.HasPrefix(rest, fixed[:s.before]) {
			return false
		}
		fixed, rest = fixed[s.before:], rest[s.before:]
		size := 0
		if s.text == nil {
			size = wordSize(rest)
		} else {
			size = bytes.IndexByte(rest, '"')
		}
		if size <= 0 || !isHarmless(rest[:size]) {
			return false
		}
		s.from = len(event) - len(rest)
		s.to, rest = s.from+size, rest[size:]
	}
	return bytes.Equal(rest, fixed)
}

// isHarmless is true of a value that has nothing to hide under any name, and no escape.
func isHarmless(value []byte) bool {
	if len(value) < shortest {
		return !slices.Contains(value, '\\')
	}
	return skipHarmless(value, false) == len(value) && !mayHaveWords(value) && !mayBeBase64(value) && bytes.IndexByte(value, dataURLMark[0]) < 0
}
