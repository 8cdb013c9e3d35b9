package guard

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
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
	if !in.work.spend(1) {
		in.at = len(in.text)
		return text, false
	}
	switch c := in.peek(); c {
	case '"':
		content, ok := in.quoted()
		if ok {
			in.stringValue(content)
		}
		return text, ok
	case '{', '[':
		if in.depth == maxDepth {
			in.found.raise(tooDeep)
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

// quoted moves past a string.
func (in *inspector) quoted() (content span, ok bool) {
	text := in.text
	content.from = in.at + 1
	for content.to = content.from; ; content.to++ {
		quote := bytes.IndexByte(text[content.to:], '"')
		if quote < 0 {
			in.at = len(text)
			return content, false
		}
		content.to += quote
		before := content.to
		for text[before-1] == '\\' {
			before--
		}
		if (content.to-before)%2 == 0 {
			in.at = content.to + 1
			return content, true
		}
	}
}

// isEscaped reports whether a string has an escape.
func (in *inspector) isEscaped(content span) bool {
	return in.escapes && bytes.IndexByte(in.text[content.from:content.to], '\\') >= 0
}

func (in *inspector) object() (text span, ok bool) {
	kept := false
	var earlier captions
	var masked map[string]int
	for previous := in.at - 1; !in.take('}'); {
		if in.peek() != '"' {
			return text, false
		}
		start, mark := in.at, len(in.found.edits)
		key, ok := in.quoted()
		if !ok || !in.take(':') {
			return text, false
		}
		if in.detect(key, nil, nil); len(in.found.edits) > mark {
			masked = in.keepApart(key, mark, masked)
		}
		name := in.text[key.from:key.to]
		if in.isEscaped(key) {
			name = unescape(nil, name)
		}
		in.captions.adopt(&earlier)
		value, v, ok := in.member(name)
		in.captions.adopt(&captions{})
		earlier.note(name, in.text[value.from:value.to])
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

// keepApart numbers a name that its edits make the same as an earlier one. It returns how often each has been seen.
func (in *inspector) keepApart(key span, mark int, seen map[string]int) map[string]int {
	if seen == nil {
		seen = map[string]int{}
	}
	name := string(unescape(nil, in.edited(key, mark)))
	if seen[name]++; seen[name] > 1 {
		in.found.add(edit{span: span{key.to, key.to}, with: "#" + strconv.Itoa(seen[name])})
	}
	return seen
}

// edited returns a span of the text as the edits since the mark leave it.
func (in *inspector) edited(s span, mark int) []byte {
	in.moving = append(in.moving[:0], in.found.edits[mark:]...)
	for i, e := range in.moving {
		in.moving[i].span = span{e.from - s.from, e.to - s.from}
	}
	return applyEdits(in.text[s.from:s.to], in.moving)
}

// member moves past a member's value, and returns what its path calls for. Removing is left to the caller.
func (in *inspector) member(name []byte) (value span, v verdict, ok bool) {
	in.names = append(in.names, name)
	in.peek()
	if len(in.paths) > 0 {
		if v = in.verdictOn(in.names, false); v.action != Pass && in.isAt(in.dialect.handles) {
			v = verdict{}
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
	var joined *thread
	var first span
	if len(in.paths) > 0 {
		defer func(outer *tracker) { in.listed = outer }(in.listed)
		in.listed = new(tracker)
	}
	for index, texts := 0, 0; !in.take(']'); index++ {
		in.index = index
		text, ok := in.element()
		if !ok || !in.take(',') && in.peek() != ']' {
			return false
		}
		if text.from == text.to || !in.detector.active() {
			continue
		}
		if texts++; texts == 1 { // most lists have no second
			first = text
			continue
		} else if texts == 2 {
			joined = new(thread)
			joined.add(in, in.text[first.from:first.to], in.found, first.from)
		}
		joined.add(in, in.text[text.from:text.to], in.found, text.from)
	}
	if joined != nil {
		joined.finish(&in.detector)
	}
	return true
}

func isWordByte(c byte) bool {
	return isDigit(c) || isLetter(c) || c == '-' || c == '+' || c == '.'
}

func wordSize(text []byte) int {
	size := countDigits(text)
	for size < len(text) && isWordByte(text[size]) {
		size++
	}
	return size
}

// word moves past a number or a literal, NaN included.
func (in *inspector) word() bool {
	start, mark := in.at, len(in.found.edits)
	end := start + wordSize(in.text[start:])
	word, searched := span{start, end}, span{start, end}
	if in.at = end; in.layer == 0 && in.members != nil {
		in.members.layout.add(word, nil)
	}
	if text := in.text[start:in.at]; len(text) < shortest {
		return len(text) > 0
	} else if dot := bytes.IndexByte(text, '.'); dot >= 0 && len(text)-dot > shortest && !isWholeInExponentForm(text[dot:]) {
		if !json.Valid(text) { // prose in brackets, such as "[No.123]"
			return false
		}
		searched.to = start + dot + len(".0") // a fraction's digits are no number of ours
	}
	in.inWord = true
	in.search(searched, nil, in.names)
	if in.inWord = false; len(in.found.edits) > mark {
		with, edits := "null", in.found.edits[mark:]
		if !slices.ContainsFunc(edits, func(e edit) bool { return e.with == "" }) {
			with = `"` + string(in.edited(word, mark)) + `"`
		}
		in.found.edits = append(in.found.edits[:mark], edit{span: word, with: with, rule: edits[0].rule})
	}
	return true
}
