package guard

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"
)

// A tracker applies path rules to JSON that comes in pieces. No piece waits for it: by the time that a
// value begins, its names have been read. So a member's name has left, and to remove it is to make it null.
type tracker struct {
	names  [][]byte // the latest in each open object
	recent []byte   // the text since the last punctuation of JSON
	last   rune     // the latest sign outside strings, white space apart
	quoted bool
	escape bool
	lost   bool // JSON has broken off, so a later member's parents are unknown
	unread bool // a path's name has come in another format

	hiding verdict // on the present value
	nested int     // objects and lists that are open within it
}

func (t *tracker) isBusy() bool { return len(t.names) > 0 || t.unread }

// track reads a piece, which is a string's content unless it starts its payload. It reports
// whether it has taken care of the paths: whole JSON is left to the inspector, which can do more.
func (t *tracker) track(in *inspector, piece []byte, at int, found *findings) bool {
	if len(in.paths) == 0 || !t.isBusy() && isWholeJSON(piece, at > 0) {
		return false
	}
	var cut edit
	for i := 0; i < len(piece) && in.work.spend(1); {
		r, next := readChar(piece, i, 0)
		if r == '\\' && at > 0 {
			r, next = readEscape(piece, i)
		}
		if begins := t.last == ':' && t.nested == 0; t.hides(in, r, found) {
			if found.raise(t.hiding); cut.to != at+i || begins {
				cut.addTo(found)
				cut = edit{span: span{at + i, at + i}}
			}
			if cut.to = at + next; begins {
				cut.with, cut.rule = t.replacement(at > 0), t.hiding.rule
			}
		}
		i = next
	}
	cut.addTo(found)
	if t.keep(in, maxRow); !t.isBusy() && in.members != nil && mayBeLine(piece) {
		t.unread = in.hasField(append(slices.Clip(piece), '\n'))
	}
	if t.unread {
		in.refuse(span{at, at + len(piece)}, found)
	}
	return true
}

func (e edit) addTo(found *findings) {
	if e.from < e.to {
		found.add(e)
	}
}

// mayBeLine is true of an event that may be a table's heading or a key and its value, and need not end in a line break.
func mayBeLine(piece []byte) bool {
	return bytes.ContainsAny(bytes.Trim(piece, " ,"), ",;|\t:") && bytes.IndexByte(piece, '}') < 0
}

func isWholeJSON(piece []byte, escaped bool) bool {
	if start := bytes.TrimLeft(piece, " "); len(start) == 0 || start[0] != '{' && start[0] != '[' {
		return false
	} else if escaped {
		piece = unescape(nil, piece)
	}
	return json.Valid(piece)
}

func (t *tracker) replacement(escaped bool) string {
	if t.hiding.action != Mask {
		return "null"
	} else if escaped {
		return escapeQuotes.Replace(hiddenValue)
	}
	return hiddenValue
}

// keep looks through the recent text, and drops all but its end.
func (t *tracker) keep(in *inspector, size int) {
	t.unread = t.unread || in.hasField(t.recent)
	if t.recent = append(t.recent[:0], lastBytes(t.recent, size)...); cap(t.recent) > 2*maxRow {
		t.recent = bytes.Clone(t.recent)
	}
}

// hides reads a sign, and reports whether it is a part of a value that a path names.
func (t *tracker) hides(in *inspector, r rune, found *findings) bool {
	before, inString := t.last, t.quoted
	switch {
	case t.quoted:
		t.quoted, t.escape = r != '"' || t.escape, r == '\\' && !t.escape
	case r > ' ':
		t.last, t.quoted = r, r == '"' && len(t.names) > 0
	}
	if t.hiding.action != Pass {
		switch {
		case inString:
		case r == '{', r == '[':
			t.nested++
		case t.nested > 0 && (r == '}' || r == ']'):
			t.nested--
		case t.nested == 0 && (r == ',' || r == '}' || r == ']' || r == 'n' && before == ':'): // null stays
			t.hiding = verdict{}
		}
		if t.hiding.action != Pass {
			return inString || r > ' ' || t.nested > 0
		}
	}
	if !inString && r <= ' ' && len(t.names) > 0 {
		return false
	}
	if t.recent = utf8.AppendRune(t.recent, r); !inString && r > ' ' && (r == '{' || len(t.names) > 0) {
		t.step(in, before, r, found)
	}
	return false
}

// step takes a sign of JSON's own.
func (t *tracker) step(in *inspector, before, r rune, found *findings) {
	switch last := len(t.names) - 1; {
	case last >= 0 && !mayFollow(before, r):
		t.lost = t.lost || last > 0 || before != '{'
		if t.names, t.quoted = t.names[:0], false; r == '{' {
			t.names = append(t.names, nil)
		}
	case r == ':':
		name := t.recent[:len(t.recent)-1]
		t.names[last] = unescape(nil, lastBytes(bytes.Trim(name, `"`), labelWindow))
		t.hiding, t.recent = in.verdictOn(slices.Concat(in.names, t.names), t.lost), t.recent[:0]
	case r == '{' && last == maxDepth:
		found.raise(tooDeep)
	case r == '{':
		t.names = append(t.names, nil)
		t.keep(in, 0)
	case r == '}':
		t.names = t.names[:last]
		fallthrough
	case r == ',', r == '[', r == ']':
		t.keep(in, 0)
	}
}

// mayFollow reports whether JSON can have one sign after another. A quote stands for a whole string.
func mayFollow(before, r rune) bool {
	switch before {
	case '{':
		return r == '"' || r == '}'
	case '"':
		return strings.ContainsRune(":,}]", r)
	case ':', ',', '[':
		return strings.ContainsRune(`"{[]}`, r) || r < utf8.RuneSelf && isWordByte(byte(r))
	}
	return strings.ContainsRune(",}]", r) || r < utf8.RuneSelf && isWordByte(byte(r))
}
