package guard

import (
	"bytes"
	"regexp"
	"slices"
)

// maxDepth bounds the nesting of objects and lists, through all layers.
const maxDepth = 256

// hiddenValue takes the place of a member that is masked by its path.
const hiddenValue = `"****"`

// An inspector walks payloads, and the JSON within their strings. It is more
// lenient than a parser, since some receiver's parser may be too. Once its
// buffers have grown, it allocates only for what it finds.
type inspector struct {
	dialect  *dialect
	paths    []pathRule
	detector detector
	binary   verdict

	found     *findings
	text      []byte // of the present layer, to which edits refer until it is left
	at        int
	layer     int
	depth     int
	names     [][]byte // on the way to the present value
	broken    bool     // JSON breaks off, before what may be more members
	openEnd   bool     // a text in a list may end within a number
	unescaped [maxLayers][]byte
	joined    []byte
}

func (in *inspector) inspects() bool { return len(in.paths) > 0 || in.detector.active() }

// inspect adds to the findings on a payload in UTF-8.
func (in *inspector) inspect(payload []byte, found *findings) {
	in.found, in.broken, in.openEnd = found, false, false
	in.prose(payload)
	if in.broken && len(in.paths) > 0 { // the members after the break have no path
		in.refuseWhole(payload)
	}
}

// refuseWhole applies the binary rule to a payload that cannot be read.
func (in *inspector) refuseWhole(payload []byte) {
	if in.found.raise(in.binary); in.binary.action == Remove {
		in.found.add(edit{span: span{0, len(payload)}})
	}
}

// prose inspects a text that is JSON, holds JSON objects, or neither.
func (in *inspector) prose(text []byte) {
	outer, outerAt := in.text, in.at
	in.text, in.at = text, len(text)-len(bytes.TrimPrefix(text, []byte("\ufeff")))
	unread, searched := 0, false
	for first := true; in.seekJSON(first); first = false {
		start, mark := in.at, len(in.found.edits)
		if in.value() {
			in.detect(span{unread, start})
			unread = in.at
			continue
		}
		// It was prose after all, but a member that a path names stays hidden.
		in.found.edits = in.found.edits[:mark+len(slices.DeleteFunc(in.found.edits[mark:], func(e edit) bool { return !e.byPath }))]
		in.broken = in.broken || in.layer == 0 && bytes.Contains(text[start:in.at], []byte(`":`))
		if !searched && bytes.IndexByte(text[start:in.at], '{') >= 0 { // once, as this covers all later breaks
			searched, in.broken = true, in.broken || in.mayEndPath(text[in.at:])
		}
		in.at = max(in.at, start+1)
	}
	in.detect(span{unread, len(text)})
	in.text, in.at = outer, outerAt
}

// mayEndPath reports whether the text behind a break could have a member that a path names.
func (in *inspector) mayEndPath(rest []byte) bool {
	if len(in.paths) > 0 && bytes.IndexByte(rest, '\\') >= 0 {
		rest = unescape(nil, rest)
	}
	return slices.ContainsFunc(in.paths, func(rule pathRule) bool {
		if name := rule.path[len(rule.path)-1]; name != "*" {
			return bytes.Contains(rest, []byte(name+`"`))
		}
		return bytes.Contains(rest, []byte(`":`))
	})
}

// seekJSON moves to the next object with a member. A list or a string will do if it may be the whole text.
func (in *inspector) seekJSON(first bool) bool {
	if c := in.peek(); first && (c == '[' || c == '"') {
		if whole := bytes.TrimSpace(in.text); bytes.HasSuffix(whole, []byte("]")) || whole[len(whole)-1] == c {
			return true
		}
	}
	for {
		brace := bytes.IndexByte(in.text[in.at:], '{')
		if brace < 0 {
			return false
		}
		brace += in.at
		if in.at = brace + 1; in.peek() == '"' {
			in.at = brace
			return true
		}
	}
}

// peek moves past white space, and returns the next byte or 0.
func (in *inspector) peek() byte {
	for ; in.at < len(in.text); in.at++ {
		if c := in.text[in.at]; c > ' ' {
			return c
		}
	}
	return 0
}

func (in *inspector) take(c byte) bool {
	taken := in.peek() == c
	if taken {
		in.at++
	}
	return taken
}

// value moves past one, and reports whether it was one.
func (in *inspector) value() bool {
	_, ok := in.element()
	return ok
}

// element is value, and also returns the content of an object's "text" member.
func (in *inspector) element() (text span, ok bool) {
	switch c := in.peek(); c {
	case '"':
		content, ok := in.quoted()
		if ok {
			in.stringValue(content)
		}
		return text, ok
	case '{', '[':
		if in.depth == maxDepth {
			in.found.raise(verdict{Block, "the limit on nesting"})
			in.at = len(in.text)
			return text, false
		}
		in.at++
		if in.depth++; c == '{' {
			text, ok = in.object()
		} else {
			ok = in.list()
		}
		in.depth--
		return text, ok
	}
	return text, in.word()
}

func (in *inspector) quoted() (content span, ok bool) {
	content.from = in.at + 1
	for content.to = content.from; ; content.to++ {
		quote := bytes.IndexByte(in.text[content.to:], '"')
		if quote < 0 {
			in.at = len(in.text)
			return content, false
		}
		content.to += quote
		before := content.to
		for in.text[before-1] == '\\' {
			before--
		}
		if (content.to-before)%2 == 0 {
			in.at = content.to + 1
			return content, true
		}
	}
}

func (in *inspector) object() (text span, ok bool) {
	kept := false
	for previous := in.at; !in.take('}'); {
		if in.peek() != '"' {
			return text, false
		}
		start, mark := in.at, len(in.found.edits)
		key, ok := in.quoted()
		if !ok || !in.take(':') {
			return text, false
		}
		in.detect(key)
		name := in.text[key.from:key.to]
		if bytes.IndexByte(name, '\\') >= 0 {
			name = unescape(nil, name)
		}
		value, action, ok := in.member(name)
		switch more := ok && in.take(','); {
		case action == Remove && kept:
			in.replaceSince(mark, span{previous, value.to}, "")
		case action == Remove && more:
			in.replaceSince(mark, span{start, in.at}, "")
		case action == Remove:
			in.replaceSince(mark, span{start, value.to}, "")
		case ok && action == Pass && string(name) == "text" && in.text[value.from] == '"':
			text = span{value.from + 1, value.to - 1}
		}
		if !ok || in.text[in.at-1] != ',' && in.peek() != '}' {
			return text, false
		}
		previous, kept = value.to, kept || action != Remove
	}
	return text, true
}

// member moves past a member's value, and returns what its path calls for. Removing is left to the caller.
func (in *inspector) member(name []byte) (value span, _ Action, ok bool) {
	in.names = append(in.names, name)
	in.peek()
	var v verdict
	for i := range in.paths {
		if rule := &in.paths[i]; rule.path.matches(in.names) && !in.isAt(in.dialect.handles) {
			v.raise(rule.verdict)
		}
	}
	mark := len(in.found.edits)
	value.from = in.at
	if ok = in.value(); !ok && v.action != Pass { // nobody can say where it ends
		in.at = len(in.text)
	}
	value.to, in.names = in.at, in.names[:len(in.names)-1]
	if v.action != Remove && string(in.text[value.from:value.to]) == "null" {
		return value, Pass, ok
	}
	if in.found.raise(v); v.action == Mask {
		in.replaceSince(mark, value, hiddenValue)
	}
	return value, v.action, ok
}

// replaceSince puts one edit in the place of those since the mark.
func (in *inspector) replaceSince(mark int, s span, with string) {
	in.found.edits = in.found.edits[:mark]
	in.found.add(edit{s, with, true})
}

// list also reads its elements' texts as one, which is how a client shows them.
func (in *inspector) list() bool {
	var joined thread
	var first span
	for texts := 0; !in.take(']'); {
		text, ok := in.element()
		if !ok || !in.take(',') && in.peek() != ']' {
			return false
		}
		if text.from == text.to || !in.detector.active() {
			continue
		}
		in.openEnd = in.openEnd || mayEndOpen(in.text[text.from:text.to])
		if texts++; texts == 1 { // most lists have no second
			first = text
			continue
		} else if texts == 2 {
			joined.add(&in.detector, in.text[first.from:first.to], in.found, first.from)
		}
		joined.add(&in.detector, in.text[text.from:text.to], in.found, text.from)
	}
	joined.finish(&in.detector)
	return true
}

func isWordByte(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z' || c == '-' || c == '+' || c == '.'
}

var decimal = regexp.MustCompile(`^-?\d+\.\d+([eE][+-]?\d+)?$`)

// word moves past a number or a literal, NaN included. A fraction's digits are no number of ours.
func (in *inspector) word() bool {
	start, mark := in.at, len(in.found.edits)
	for in.at < len(in.text) && isWordByte(in.text[in.at]) {
		in.at++
	}
	word := in.text[start:in.at]
	whole, fraction, _ := bytes.Cut(word, []byte("."))
	if len(fraction) >= shortest && !decimal.Match(word) { // prose in brackets, such as "[No.123]"
		return false
	}
	if in.detect(span{start, start + len(whole)}); len(in.found.edits) > mark {
		with, edits := "null", in.found.edits[mark:]
		if !slices.ContainsFunc(edits, func(e edit) bool { return e.with == "" }) {
			for i := range edits {
				edits[i].from, edits[i].to = edits[i].from-start, edits[i].to-start
			}
			with = `"` + string(applyEdits(word, edits)) + `"`
		}
		in.found.edits = append(in.found.edits[:mark], edit{span: span{start, in.at}, with: with})
	}
	return len(word) > 0
}

func (in *inspector) stringValue(s span) {
	content := in.text[s.from:s.to]
	switch {
	case len(content) == 0:
	case len(in.names) > 0 && mayBeBinary(in.names[len(in.names)-1]) && in.isAt(in.dialect.binary):
		if in.found.raise(in.binary); in.binary.action == Remove {
			in.found.add(edit{s, "", true})
		}
	case bytes.IndexByte(content, '\\') < 0 && bytes.IndexByte(content, '[') < 0: // JSON within it would have either
		in.detect(s)
	case in.layer == maxLayers:
		in.found.raise(verdict{Block, "the limit on nesting"})
	case !in.isAt(in.dialect.handles):
		in.descend(s)
	}
}

// descend inspects the text that a string stands for, and moves the edits to the string.
func (in *inspector) descend(s span) {
	e, mark := escaper{content: in.text[s.from:s.to]}, len(in.found.edits)
	text := unescape(in.unescaped[in.layer][:0], e.content)
	in.unescaped[in.layer] = text
	in.layer++
	in.prose(text)
	in.layer--
	edits := tidy(in.found.edits[mark:])
	for i, inner := range edits {
		edits[i] = edit{span{s.from + e.find(inner.from), s.from + e.find(inner.to)}, escapeQuotes.Replace(inner.with), inner.byPath}
	}
	in.found.edits = in.found.edits[:mark+len(edits)]
}

func (in *inspector) detect(s span) {
	if s.to-s.from < shortest || !in.detector.active() {
		return
	}
	in.detector.scan(in.text[s.from:s.to], false, func(digits []digit, v verdict) {
		if !in.isAt(in.dialect.handles) {
			in.found.raise(v)
			act(digits, v, func(at span, with string) {
				in.found.add(edit{span: span{s.from + at.from, s.from + at.to}, with: with})
			})
		}
	})
}

// isAt reports whether the present value is one of the protocol's own.
func (in *inspector) isAt(pattern *regexp.Regexp) bool {
	if pattern == nil || in.layer > 0 {
		return false
	}
	in.joined = in.joined[:0]
	for _, name := range in.names {
		in.joined = append(append(in.joined, '.'), name...)
	}
	return len(in.joined) > 0 && pattern.Match(in.joined[1:])
}
