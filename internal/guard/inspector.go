package guard

import (
	"bytes"
	"regexp"
	"slices"
)

// An inspector walks payloads, and the JSON within their strings. It is more
// lenient than a parser, since some receiver's parser may be too. Once its
// buffers have grown, it allocates only for what it finds.
type inspector struct {
	dialect  *Dialect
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
		in.found.add(edit{span: span{0, len(payload)}, rule: in.binary.rule})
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

func (in *inspector) stringValue(s span) {
	content := in.text[s.from:s.to]
	switch {
	case len(content) == 0:
	case len(in.names) > 0 && mayBeBinary(in.names[len(in.names)-1]) && in.isAt(in.dialect.binary):
		if in.found.raise(in.binary); in.binary.action == Remove {
			in.found.add(edit{s, "", in.binary.rule, true})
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
		edits[i] = edit{span{s.from + e.find(inner.from), s.from + e.find(inner.to)}, escapeQuotes.Replace(inner.with), inner.rule, inner.byPath}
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
			act(digits, v, func(e edit) {
				e.span = span{s.from + e.from, s.from + e.to}
				in.found.add(e)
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
