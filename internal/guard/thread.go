package guard

import "slices"

// A thread is a text that comes in pieces, each the content of a JSON string. It
// keeps only the end, where a number may go on.
type thread struct {
	tail   []byte
	pieces []piece
	// doubt is how many bytes at the tail's end must wait for the next piece.
	doubt int
}

// A piece is a part of the tail, in a payload that can still be edited.
type piece struct {
	span
	shift   int // from a place in the tail to that in the payload
	payload *findings
}

// add takes the next piece, which lies at that place in its payload. Numbers
// within the piece alone are not its business.
func (t *thread) add(d *detector, content []byte, payload *findings, at int) {
	text, found := content, func([]digit, verdict) {}
	if len(t.tail) > 0 {
		text, found = append(t.tail, content...), t.act
	}
	t.pieces = append(t.pieces, piece{span{len(t.tail), len(text)}, at - len(t.tail), payload})
	end := d.scan(text, true, found)

	t.doubt = 0
	if hidden, doubt := d.doubtful(); len(hidden) > 0 {
		t.doubt = len(text) - hidden[0].from
	} else if doubt {
		t.doubt = len(text) - end
	}
	from := d.tail(end)
	if cap(t.tail) < len(text) && cap(text) > 1<<10 { // or a long piece's copy would be kept
		t.tail = nil
	}
	t.tail = append(t.tail[:0], text[from:]...)
	t.pieces = slices.DeleteFunc(t.pieces, func(p piece) bool { return p.to <= from || p.from == p.to })
	for i, p := range t.pieces {
		t.pieces[i] = piece{span{p.from - from, p.to - from}, p.shift + from, p.payload}
	}
}

func (t *thread) act(digits []digit, v verdict) {
	for _, p := range t.pieces {
		if p.from < digits[len(digits)-1].to && digits[0].from < p.to {
			p.payload.raise(v)
		}
	}
	act(digits, v, t.replace)
}

// replace edits each piece that the span touches. An escape may lie in two.
func (t *thread) replace(s edit) {
	for _, p := range t.pieces {
		e := edit{span: span{max(s.from, p.from) + p.shift, min(s.to, p.to) + p.shift}}
		if s.from >= p.from {
			e.with, e.rule = s.with, s.rule
		}
		if e.from < e.to {
			p.payload.add(e)
		}
	}
}

// holds reports whether a payload must wait for the next piece.
func (t *thread) holds(payload *findings) bool {
	return slices.ContainsFunc(t.pieces, func(p piece) bool { return p.payload == payload && p.to > len(t.tail)-t.doubt })
}

// forget lets go of a payload that has left.
func (t *thread) forget(payload *findings) {
	t.pieces = slices.DeleteFunc(t.pieces, func(p piece) bool { return p.payload == payload })
}

// finish says that the text has ended.
func (t *thread) finish(d *detector) {
	d.scan(t.tail, false, t.act)
	t.pieces, t.doubt = t.pieces[:0], 0
}

// hurry lets the pieces leave though the text may go on. It hides what is in doubt.
func (t *thread) hurry(d *detector) {
	d.scan(t.tail, true, func([]digit, verdict) {})
	hidden, _ := d.doubtful()
	for _, at := range hidden {
		t.replace(edit{span: at.span, with: "*"})
	}
	t.finish(d)
}

// move follows a payload's findings to another place.
func (t *thread) move(from, to *findings) {
	for i := range t.pieces {
		if t.pieces[i].payload == from {
			t.pieces[i].payload = to
		}
	}
}
