package guard

import "slices"

// A thread is a text that comes in pieces, each the content of a JSON string. It
// keeps only the end, where a number may go on, and the words that may be its label.
type thread struct {
	names  [][]byte // of its member
	lead   lead     // what came before the tail
	tail   []byte
	pieces []piece
	seams  []int  // the places in the tail where pieces meet
	judged []span // the numbers in the tail that have been acted on
	// torn says that pieces have met within an escape, so that the later could not be read alone.
	torn, endsInEscape bool
	// undecided says that the tail has a number whose unit, if it has one, is in the next piece.
	undecided bool
	// doubt is how many bytes at the tail's end must wait for the next piece.
	doubt int
	// exposed is the place in the tail before which digits may have left as they were.
	exposed int

	inDataURL bool
	paths     tracker // which its owner feeds
}

// maxOverlapping is more numbers than a tail can hold.
const maxOverlapping = 2 * longest

// A piece is a part of the tail, in a payload that can still be edited.
type piece struct {
	span
	shift   int // from a place in the tail to that in the payload
	payload *findings
}

// restart begins another text.
func (t *thread) restart() {
	t.lead.reset()
	*t = thread{names: t.names, paths: t.paths, lead: t.lead, tail: t.tail[:0], pieces: t.pieces[:0], seams: t.seams[:0], judged: t.judged[:0]}
}

// add takes the next piece, which lies at that place in its payload. Numbers
// within the piece alone are not its business.
func (t *thread) add(in *inspector, content []byte, payload *findings, at int) {
	if t.splitsDataURL(content) {
		in.refuse(span{at, at + len(content)}, payload)
	}
	if len(t.tail) == 0 && !mayEndOpen(content) { // most pieces
		t.lead.add(content)
		return
	}
	text := content
	if len(t.tail) > 0 {
		text, t.seams, t.torn = append(t.tail, content...), append(t.seams, len(t.tail)), t.torn || t.endsInEscape
	}
	t.pieces = append(t.pieces, piece{span{len(t.tail), len(text)}, at - len(t.tail), payload})
	d := &in.detector
	end := d.scan(passage{text: text, lead: &t.lead, names: t.names, more: true, work: &in.work}, t.act)
	for _, p := range t.pieces {
		p.payload.raise(in.work.refusal)
	}

	t.doubt, t.undecided, t.endsInEscape = 0, d.undecided, end < len(text) && !d.undecided
	if start, v := d.doubtful(); len(start.digits) > shownFirst {
		t.doubt = len(text) - start.digits[shownFirst].from
	} else if v.action != Pass {
		t.doubt = len(text) - end
	}
	for _, seam := range append(t.seams, len(text)) { // a piece before the doubt leaves at once, in this stream or in another
		if seam <= len(text)-t.doubt {
			t.exposed = max(t.exposed, seam)
		}
	}
	t.keepFrom(text, d.tail(end))
}

// keepFrom makes a tail of the text's end.
func (t *thread) keepFrom(text []byte, from int) {
	t.lead.add(text[:from])
	if cap(t.tail) < len(text) && cap(text) > 1<<10 { // or a long piece's copy would be kept
		t.tail = nil
	}
	t.tail = append(t.tail[:0], text[from:]...)
	t.torn, t.exposed = t.torn && len(t.tail) > 0, max(0, t.exposed-from)
	t.pieces = slices.DeleteFunc(t.pieces, func(p piece) bool { return p.to <= from || p.from == p.to })
	for i, p := range t.pieces {
		t.pieces[i] = piece{span{p.from - from, p.to - from}, p.shift + from, p.payload}
	}
	t.seams = slices.Compact(slices.DeleteFunc(t.seams, func(seam int) bool { return seam <= from }))
	for i := range t.seams {
		t.seams[i] -= from
	}
	t.judged = slices.DeleteFunc(t.judged, func(s span) bool { return s.from < from })
	for i, s := range t.judged {
		t.judged[i] = span{s.from - from, s.to - from}
	}
}

func (t *thread) act(c candidate, v verdict) {
	whole := c.span()
	isSplit := t.torn || c.in.spelt && len(t.seams) > 0 || slices.ContainsFunc(t.seams, func(seam int) bool { return whole.from < seam && (seam < whole.to || t.undecided) })
	if !isSplit || slices.Contains(t.judged, whole) {
		return
	}
	t.judged = append(t.judged[max(0, len(t.judged)-maxOverlapping):], whole)
	for _, p := range t.pieces {
		if p.from < whole.to && whole.from < p.to {
			p.payload.raise(v)
		}
	}
	if c.digits[shownFirst].from < t.exposed {
		c.in.showStart(c.number)
	}
	if v.action == Mask {
		t.mask(c.in.hidden(&c), v)
	} else {
		t.replace(edit{span: whole, rule: v.rule})
	}
}

func (t *thread) mask(digits []digit, v verdict) {
	for _, d := range digits {
		if t.replace(edit{span: d.span, with: "*", rule: v.rule}) {
			v.rule = ""
		}
	}
}

// replace edits each piece that the span touches, and reports whether there was one. An escape may lie in two.
func (t *thread) replace(whole edit) (edited bool) {
	for _, p := range t.pieces {
		e := edit{span: span{max(whole.from, p.from) + p.shift, min(whole.to, p.to) + p.shift}}
		if whole.from >= p.from {
			e.with = whole.with
		}
		if !edited {
			e.rule = whole.rule
		}
		if e.from < e.to {
			p.payload.add(e)
			edited = true
		}
	}
	return edited
}

// holds reports whether a payload must wait for the next piece.
func (t *thread) holds(payload *findings) bool {
	return slices.ContainsFunc(t.pieces, func(p piece) bool { return p.payload == payload && p.to > len(t.tail)-t.doubt })
}

// expose lets a payload leave as it is.
func (t *thread) expose(payload *findings) {
	for _, p := range t.pieces {
		if p.payload == payload {
			t.exposed = max(t.exposed, p.to)
		}
	}
	t.forget(payload)
}

func (t *thread) forget(payload *findings) {
	t.pieces = slices.DeleteFunc(t.pieces, func(p piece) bool { return p.payload == payload })
}

// judge acts on a number that the text would end with, if it ended here.
func (t *thread) judge(d *detector) {
	if len(t.pieces) > 0 {
		d.scan(passage{text: t.tail, lead: &t.lead, names: t.names}, t.act)
	}
}

// finish says that the text has ended. If it goes on even so, what has left was exposed.
func (t *thread) finish(d *detector) {
	t.judge(d)
	for len(t.pieces) > 0 {
		t.expose(t.pieces[0].payload)
	}
	t.doubt = 0
}

// open returns the start of a number that the text ends with, if that is more than a mask shows.
func (t *thread) open(d *detector) (start candidate, v verdict, ok bool) {
	if t.doubt > 0 && len(t.pieces) > 0 {
		d.scan(passage{text: t.tail, lead: &t.lead, names: t.names, more: true}, func(candidate, verdict) {})
		start, v = d.doubtful()
	}
	return start, v, len(start.digits) > shownFirst
}

// stall prepares a piece that is not recorded to leave as it is, though the text may go on.
func (t *thread) stall(d *detector) {
	t.judge(d)
	if start, v, ok := t.open(d); ok && d.hasShownEnd(start.number) {
		t.mask(start.digits[shownFirst:], v)
	} else if ok && (len(start.digits) < shortest || !start.isFound()) { // or it has its mask
		d.showStart(start.number)
	}
}

// allow follows a recorded piece. If some reader may be given its doubtful digits as they are, every reader must reckon with that.
func (t *thread) allow(d *detector) {
	if start, _, ok := t.open(d); ok && start.seemsInnocent() {
		d.showStart(start.number)
		t.exposed = len(t.tail)
	}
}

// hurry lets the pieces of a task's text leave though it may go on. It hides what is in doubt, unless that was allowed.
func (t *thread) hurry(d *detector) {
	if start, v, ok := t.open(d); ok && (!start.seemsInnocent() || !d.starts[start.number.head()] || d.hasShownEnd(start.number)) {
		t.mask(start.digits[shownFirst:], v)
		t.judge(d)
		t.pieces = t.pieces[:0]
	}
	if len(t.pieces) > 0 {
		t.finish(d)
	}
}

// move follows a payload's findings to another place.
func (t *thread) move(from, to *findings) {
	for i := range t.pieces {
		if t.pieces[i].payload == from {
			t.pieces[i].payload = to
		}
	}
}
