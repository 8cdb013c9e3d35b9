package schema

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"iter"
	"math"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// A document is a JSON text with an index of its values, which takes at most four times its size.
type document struct {
	text  []byte // with each string unescaped in its place
	spans []span
}

// A value is a position in the index. What it holds follows it, and a member is a name and then a value.
type value uint32

const (
	top  value = 0
	none value = math.MaxUint32
)

// A span is where a value is in the text. The end of an object or array is the next value instead.
type span struct{ start, end uint32 }

// A kind is a JSON Schema type, or a set of them.
type kind uint8

const (
	null kind = 1 << iota
	boolean
	number
	integer
	str
	array
	object
)

var kindNames = map[string]kind{"null": null, "boolean": boolean, "number": number, "integer": integer, "string": str, "array": array, "object": object}

var errNotJSON = errors.New("not JSON in UTF-8")

func index(text []byte) (document, error) {
	if len(text) > math.MaxInt32 || !json.Valid(text) || !utf8.Valid(text) {
		return document{}, errNotJSON
	}
	count := 0
	for start := range tokens(text) {
		if text[start] != ']' && text[start] != '}' {
			count++
		}
	}
	d := document{text, make([]span, 0, count)}
	if bytes.IndexByte(text, '\\') >= 0 {
		d.text = bytes.Clone(text)
	}
	open := uint32(none) // until it is closed, its end holds the one around it
	for start, end := range tokens(text) {
		switch next := uint32(len(d.spans)); text[start] {
		case '[', '{':
			d.spans, open = append(d.spans, span{uint32(start), open}), next
		case ']', '}':
			closed := &d.spans[open]
			open, closed.end = closed.end, next
		case '"':
			d.spans = append(d.spans, span{uint32(start), uint32(start + 1 + unescape(d.text[start+1:end-1]))})
		default:
			d.spans = append(d.spans, span{uint32(start), uint32(end)})
		}
	}
	return d, nil
}

// tokens yields the bounds of each bracket and scalar in valid JSON.
func tokens(text []byte) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		for start, end := 0, 1; start < len(text); start, end = end, end+1 {
			switch text[start] {
			case ',', ':', ' ', '\t', '\r', '\n':
				continue
			case '[', ']', '{', '}':
			case '"':
				for ; text[end] != '"'; end++ {
					if text[end] == '\\' {
						end++
					}
				}
				end++
			default:
				for end < len(text) && text[end] > ' ' && text[end] != ',' && text[end] != ']' && text[end] != '}' {
					end++
				}
			}
			if !yield(start, end) {
				return
			}
		}
	}
}

// unescape decodes a string's content in place, and returns its length. Half a surrogate pair becomes U+FFFD.
func unescape(s []byte) int {
	first := bytes.IndexByte(s, '\\')
	if first < 0 {
		return len(s)
	}
	out := s[:first]
	for s = s[first:]; len(s) > 0; {
		switch {
		case s[0] != '\\':
			out, s = append(out, s[0]), s[1:]
		case s[1] != 'u':
			out, s = append(out, "\"\\/\b\f\n\r\t"[strings.IndexByte(`"\/bfnrt`, s[1])]), s[2:]
		default:
			r, size := codePoint(s)
			out, s = utf8.AppendRune(out, r), s[size:]
		}
	}
	return len(out)
}

// codePoint reads a \uXXXX, or two that are a surrogate pair.
func codePoint(s []byte) (r rune, size int) {
	unit := func(escape []byte) rune {
		var b [2]byte
		if len(escape) < 6 || string(escape[:2]) != `\u` {
			return 0
		} else if _, err := hex.Decode(b[:], escape[2:6]); err != nil {
			return 0
		}
		return rune(b[0])<<8 | rune(b[1])
	}
	if pair := utf16.DecodeRune(unit(s), unit(s[6:])); pair != utf8.RuneError {
		return pair, 12
	}
	return unit(s), 6
}

func (d *document) kind(v value) kind {
	switch d.text[d.spans[v].start] {
	case '{':
		return object
	case '[':
		return array
	case '"':
		return str
	case 't', 'f':
		return boolean
	case 'n':
		return null
	}
	return number
}

func (d *document) isContainer(v value) bool { return d.kind(v)&(object|array) != 0 }

// scalar returns a string's content, or another scalar's text.
func (d *document) scalar(v value) []byte {
	s := d.spans[v]
	if d.text[s.start] == '"' {
		s.start++
	}
	return d.text[s.start:s.end]
}

// after returns the first value that is not within v.
func (d *document) after(v value) value {
	if d.isContainer(v) {
		return value(d.spans[v].end)
	}
	return v + 1
}

// children yields an array's items, or an object's names. A name's value is the one after it.
func (d *document) children(v value) iter.Seq2[int, value] {
	return func(yield func(int, value) bool) {
		var name value
		if d.kind(v) == object {
			name = 1
		}
		for i, child, end := 0, v+1, d.after(v); child < end && yield(i, child); i++ {
			child = d.after(child + name)
		}
	}
}

func (d *document) count(b *budget, v value) (n int) {
	for range d.children(v) {
		n++
	}
	b.spend(1 + n/4)
	return n
}
