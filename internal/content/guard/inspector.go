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
	work     budget
	members  *members // nil unless texts may go on in later events

	found     *findings
	text      []byte // of the present layer, to which edits refer until it is left
	at        int
	layer     int
	depth     int
	names     [][]byte     // on the way to the present value
	captions  captions     // of the present member
	inWord    bool         // the present value is a number or a literal
	index     int          // of the present value in its list
	escapes   bool         // the text has a backslash
	broken    bool         // a path cannot be followed to all that it may name
	tracked   bool         // the present text is a piece, whose paths a tracker follows
	pieces    map[int]bool // where the texts start that an artifact's tracker has taken
	listed    *tracker     // of the texts in the present list
	lead      lead         // what came before the string at leadAt, in an earlier event
	leadAt    int
	unescaped [maxLayers][]byte
	joined    []byte
	moving    []edit
}

func (in *inspector) inspects() bool { return len(in.paths) > 0 || in.detector.active() }

// inspect adds to the findings on a payload in UTF-8, and reports whether that has text outside JSON.
func (in *inspector) inspect(payload []byte, found *findings) (hasProse bool) {
	in.found, in.broken = found, false
	hasProse = in.prose(payload, nil)
	if in.broken && len(in.paths) > 0 {
		in.refuse(span{0, len(payload)}, found)
	}
	clear(in.pieces)
	return hasProse
}

// shrink lets go of a large payload and its buffers, which an open stream would otherwise keep.
func (in *inspector) shrink() {
	in.unescaped, in.moving, in.names, in.joined, in.captions = [maxLayers][]byte{}, nil, nil, nil, captions{}
	in.detector.passage = passage{}
}

// refuse applies the binary rule to a part of a payload that cannot be read.
func (in *inspector) refuse(s span, found *findings) {
	if found.raise(in.binary); in.binary.action == Remove {
		found.add(edit{s, "", in.binary.rule, true})
	}
}

// prose inspects a text that is JSON, holds JSON objects, or neither.
func (in *inspector) prose(text []byte, before *lead) (hasProse bool) {
	outer, outerAt, outerEscapes := in.text, in.at, in.escapes
	in.escapes = bytes.IndexByte(text, '\\') >= 0
	in.text, in.at = text, len(text)-len(bytes.TrimPrefix(text, []byte("\ufeff")))
	unread, unparsed, searched := 0, 0, false
	for first := true; in.seekJSON(first); first = false {
		start, mark := in.at, len(in.found.edits)
		in.checkFields(text[unparsed:start])
		ok := in.value()
		if unparsed = start; text[start] != '"' || in.at == len(text) { // or it may be the first cell of a table
			unparsed = in.at
		}
		if ok {
			in.detect(span{unread, start}, before, in.namesIf(unread == 0))
			unread, before, hasProse = in.at, nil, hasProse || !first || start > len("\ufeff")
			continue
		}
		// It was prose after all, but a member that a path names stays hidden.
		in.found.edits = in.found.edits[:mark+len(slices.DeleteFunc(in.found.edits[mark:], func(e edit) bool { return !e.byPath || in.tracked }))]
		if !in.tracked {
			in.broken = in.broken || in.layer == 0 && bytes.Contains(text[start:in.at], []byte(`":`))
			if !searched && bytes.IndexByte(text[start:in.at], '{') >= 0 { // once, as this covers all later breaks
				searched, in.broken = true, in.broken || in.mayEndPath(text[in.at:])
			}
		}
		in.at = max(in.at, start+1)
	}
	in.checkFields(text[unparsed:])
	in.detect(span{unread, len(text)}, before, in.namesIf(unread == 0))
	in.text, in.at, in.escapes = outer, outerAt, outerEscapes
	return hasProse || len(bytes.TrimSpace(text[unread:])) > 0
}

// namesIf gives a member's names only to a text at the start of its value.
func (in *inspector) namesIf(atStart bool) [][]byte {
	if atStart {
		return in.names
	}
	return nil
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
	if len(content) == 0 {
		return
	}
	var before *lead
	if in.layer == 0 && s.from == in.leadAt {
		before = &in.lead
	}
	var paths *tracker
	if in.layer == 0 && in.members != nil && in.dialect.continues(in.names) {
		paths = in.members.note(in.names, s)
	}
	outer, broken := in.tracked, in.broken
	if len(in.paths) > 0 && in.layer == 0 && !outer {
		in.tracked = in.track(s, paths)
	}
	switch {
	case len(in.names) > 0 && mayBeBinary(in.names[len(in.names)-1]) && in.isAt(in.dialect.binary):
		in.file(s)
	case !in.isEscaped(s) && (len(content) < shortest || bytes.IndexByte(content, '[') < 0): // JSON within it would have either
		in.checkFields(content)
		in.detect(s, before, in.names)
	case in.layer == maxLayers:
		in.found.raise(tooDeep)
	case !in.isAt(in.dialect.handles):
		in.descend(s, before)
	}
	if in.tracked = outer; in.broken && !broken && in.isAt(in.dialect.definitions) {
		in.broken = false
	}
}

// track gives a string to the tracker of the text that it may be a piece of, and reports whether one has taken it.
func (in *inspector) track(s span, own *tracker) bool {
	if taken, known := in.pieces[s.from]; known {
		return taken
	}
	if own == nil && (Path{"text"}).matches(in.names) {
		own = in.listed
	}
	return own != nil && own.track(in, in.text[s.from:s.to], s.from, in.found)
}

func (in *inspector) checkFields(text []byte) {
	if len(in.paths) > 0 && !in.tracked && in.hasField(text) {
		in.broken = true
	}
}

// inspectLayer returns the edits to a text that the present one holds in some encoding. They hold until the next.
func (in *inspector) inspectLayer(text []byte, before *lead) []edit {
	mark := len(in.found.edits)
	in.layer++
	in.prose(text, before)
	in.layer--
	in.moving = append(in.moving[:0], tidy(in.found.edits[mark:])...)
	in.found.edits = in.found.edits[:mark]
	return in.moving
}

// descend inspects the text that a string stands for, and moves the edits to the string.
func (in *inspector) descend(s span, before *lead) {
	e := escaper{content: in.text[s.from:s.to]}
	text := unescape(in.unescaped[in.layer][:0], e.content)
	in.unescaped[in.layer] = text
	for _, inner := range in.inspectLayer(text, before) {
		from := e.find(inner.from)
		for ; inner.isStars() && len(inner.with) > 1 && !e.isPlain(inner.to); inner.rule = "" { // a star for each escape
			inner.from, inner.with = inner.from+1, inner.with[1:]
			to := e.find(inner.from)
			in.found.add(edit{span{s.from + from, s.from + to}, "*", inner.rule, false})
			from = to
		}
		in.found.add(edit{span{s.from + from, s.from + e.find(inner.to)}, escapeQuotes.Replace(inner.with), inner.rule, inner.byPath})
	}
}

func (in *inspector) detect(s span, before *lead, names [][]byte) {
	if s.to-s.from >= shortest {
		in.search(s, before, names)
		in.findBase64(s)
	}
}

func (in *inspector) search(s span, before *lead, names [][]byte) {
	text := in.text[s.from:s.to]
	if !in.detector.active() || skipHarmless(text, false) == len(text) && !mayHaveWords(text) {
		return
	}
	names = in.captions.rename(names, in.index)
	asked, spared := false, false
	in.detector.scan(passage{text: text, lead: before, names: names, isNumber: in.inWord, work: &in.work}, func(c candidate, v verdict) {
		if !asked {
			asked, spared = true, in.isAt(in.dialect.handles)
		}
		if !spared {
			in.found.hide(&c, s.from, v)
		}
	})
}

// maxProtocolName is longer than any name in a dialect's patterns.
const maxProtocolName = 64

// isAt reports whether the present value is one of the protocol's own.
func (in *inspector) isAt(pattern *regexp.Regexp) bool {
	if pattern == nil || in.layer > 0 {
		return false
	}
	in.joined = in.joined[:0]
	for _, name := range in.names {
		in.joined = append(append(in.joined, '.'), name[:min(len(name), maxProtocolName)]...)
	}
	return len(in.joined) > 0 && in.work.spend(len(in.joined)) && pattern.Match(in.joined[1:])
}
