package envelope

import (
	"bytes"
	"encoding/hex"
	"strconv"
)

// Records allow so little of JSON that their RFC 8785 form is simply: members
// in order of name, no spaces, and only `"` and `\` escaped. Each record is
// written and read in that order, so anything else fails to parse.

const maxNumber = 1<<53 - 1

// A recordWriter appends members to an object whose "{" is already written.
type recordWriter []byte

func beginRecord(dst []byte) recordWriter { return append(dst, '{') }

func (w recordWriter) end() recordWriter { return append(w, '}') }

func (w recordWriter) name(name string) recordWriter {
	if w[len(w)-1] != '{' {
		w = append(w, ',')
	}
	return append(append(append(w, '"'), name...), '"', ':')
}

func (w recordWriter) object(name string) recordWriter { return beginRecord(w.name(name)) }

func (w recordWriter) flag(name string) recordWriter { return append(w.name(name), "true"...) }

func (w recordWriter) number(name string, n uint64) recordWriter {
	return strconv.AppendUint(w.name(name), n, 10)
}

func (w recordWriter) hex(name string, b []byte) recordWriter {
	return append(hex.AppendEncode(append(w.name(name), '"'), b), '"')
}

func (w recordWriter) base64(name string, b []byte) recordWriter {
	return append(strictBase64.AppendEncode(append(w.name(name), '"'), b), '"')
}

// text takes a value that the caller has checked to be printable.
func (w recordWriter) text(name string, value []byte) recordWriter {
	w = append(w.name(name), '"')
	for _, c := range value {
		if c == '"' || c == '\\' {
			w = append(w, '\\')
		}
		w = append(w, c)
	}
	return append(w, '"')
}

// A recordReader consumes a record. After its first error it yields only zero
// values, so callers check once, with finish.
type recordReader struct {
	what   string
	rest   []byte
	opened bool // no comma precedes an object's first member
	err    error
}

// readRecord is small enough to be inlined, so its reader is on the caller's stack.
func readRecord(what string, record []byte) *recordReader {
	return new(recordReader).open(what, record)
}

func (r *recordReader) open(what string, record []byte) *recordReader {
	r.what, r.rest = what, record
	r.require(len(record) <= maxRecord, "is over 2,048 bytes")
	r.begin()
	return r
}

func (r *recordReader) require(ok bool, problem string) {
	if !ok && r.err == nil {
		r.rest, r.err = nil, fail(ErrMalformed, "the %s %s", r.what, problem)
	}
}

func (r *recordReader) skip(literal string) bool {
	if len(r.rest) < len(literal) || string(r.rest[:len(literal)]) != literal {
		return false
	}
	r.rest = r.rest[len(literal):]
	return true
}

func (r *recordReader) begin() {
	r.require(r.skip("{"), "lacks an object where one belongs")
	r.opened = true
}

func (r *recordReader) end() {
	r.require(r.skip("}"), "has an unknown or repeated member, or is not in canonical form")
	r.opened = false
}

func (r *recordReader) finish() error {
	r.end()
	r.require(len(r.rest) == 0, "has bytes after its end")
	return r.err
}

// has consumes the name of the next member, if it is this one.
func (r *recordReader) has(name string) bool {
	rest := r.rest
	if !r.opened {
		if len(rest) == 0 || rest[0] != ',' {
			return false
		}
		rest = rest[1:]
	}
	end := 1 + len(name)
	if len(rest) < end+2 || rest[0] != '"' || string(rest[end:end+2]) != `":` || string(rest[1:end]) != name {
		return false
	}
	r.rest, r.opened = rest[end+2:], false
	return true
}

// member consumes the name of a member that must come next.
func (r *recordReader) member(name string) *recordReader {
	if !r.has(name) {
		r.require(false, "lacks "+name+", or is not in canonical form")
	}
	return r
}

// anyName consumes the next member's name, for objects with free names.
func (r *recordReader) anyName() (name []byte, ok bool) {
	if bytes.HasPrefix(r.rest, []byte("}")) || !r.opened && !r.skip(",") {
		return nil, false
	}
	name, r.opened = r.text(), false
	r.require(r.skip(":"), "lacks a colon")
	return name, r.err == nil
}

func (r *recordReader) flag(name string) bool {
	present := r.has(name)
	r.require(!present || r.skip("true"), "has a flag that is not true")
	return present
}

func (r *recordReader) number(least, most uint64) uint64 {
	var n uint64
	digits := 0
	for ; digits < len(r.rest) && r.rest[digits]-'0' <= 9 && n <= maxNumber; digits++ {
		n = 10*n + uint64(r.rest[digits]-'0')
	}
	canonical := digits == 1 || digits > 1 && r.rest[0] != '0'
	r.rest = r.rest[digits:]
	r.require(canonical && least <= n && n <= most, "has a number that is out of range or not in canonical form")
	return n
}

var standsForItself = func() (table [256]bool) {
	for c := byte(0x20); c <= 0x7e; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

// text returns a slice of the record, unless the string holds an escape.
func (r *recordReader) text() []byte {
	r.require(r.skip(`"`), "lacks a string where one belongs")
	var unescaped []byte
	for r.err == nil {
		rest, i := r.rest, 0
		for i < len(rest) && standsForItself[rest[i]] {
			i++
		}
		plain := rest[:i]
		r.rest = rest[i:]
		r.require(printable(r.rest[:min(1, len(r.rest))]), "has a character outside 0x20-0x7E")
		switch {
		case r.skip(`"`):
			if unescaped == nil {
				return plain
			}
			return append(unescaped, plain...)
		case r.skip(`\"`):
			unescaped = append(append(unescaped, plain...), '"')
		case r.skip(`\\`):
			unescaped = append(append(unescaped, plain...), '\\')
		default:
			r.require(false, "has an unended string or a needless escape")
		}
	}
	return nil
}

func (r *recordReader) nonEmptyText() []byte {
	text := r.text()
	r.require(len(text) > 0, "has an empty member")
	return text
}

// encoded returns a string as it stands, for a decoder that takes no backslash and checks the rest.
func (r *recordReader) encoded() []byte {
	r.require(r.skip(`"`), "lacks a string where one belongs")
	text, rest, ended := bytes.Cut(r.rest, []byte{'"'})
	r.rest = rest
	r.require(ended, "has an unended string")
	return text
}

func (r *recordReader) hex(dst []byte) {
	r.require(decodeHex(dst, r.encoded()), "has hex of the wrong length or case")
}

// base64 appends the decoded bytes to dst.
func (r *recordReader) base64(dst []byte) []byte {
	dst, ok := decodeBase64(dst, r.encoded())
	r.require(ok, "has base64 that is not canonical")
	return dst
}

// exactBase64 fills dst.
func (r *recordReader) exactBase64(dst []byte) {
	r.require(len(r.base64(dst[:0])) == len(dst), "has base64 of the wrong length")
}
