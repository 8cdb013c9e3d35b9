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
		value, v, ok := in.member(name)
		switch more := ok && in.take(','); {
		case v.action == Remove && kept:
			in.replaceSince(mark, span{previous, value.to}, "", v)
		case v.action == Remove && more:
			in.replaceSince(mark, span{start, in.at}, "", v)
		case v.action == Remove:
			in.replaceSince(mark, span{start, value.to}, "", v)
		case ok && v.action == Pass && string(name) == "text" && in.text[value.from] == '"':
			text = span{value.from + 1, value.to - 1}
		}
		if !ok || in.text[in.at-1] != ',' && in.peek() != '}' {
			return text, false
		}
		previous, kept = value.to, kept || v.action != Remove
	}
	return text, true
}

// member moves past a member's value, and returns what its path calls for. Removing is left to the caller.
func (in *inspector) member(name []byte) (value span, v verdict, ok bool) {
	in.names = append(in.names, name)
	in.peek()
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
		return value, verdict{}, ok
	}
	if in.found.raise(v); v.action == Mask {
		in.replaceSince(mark, value, hiddenValue, v)
	}
	return value, v, ok
}

// replaceSince puts one edit in the place of those since the mark.
func (in *inspector) replaceSince(mark int, s span, with string, v verdict) {
	in.found.edits = in.found.edits[:mark]
	in.found.add(edit{s, with, v.rule, true})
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
		in.found.edits = append(in.found.edits[:mark], edit{span: span{start, in.at}, with: with, rule: edits[0].rule})
	}
	return len(word) > 0
}
