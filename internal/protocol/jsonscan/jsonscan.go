// Package jsonscan finds members of a JSON object without decoding or
// allocating. It does not validate: pair it with json.Valid where that matters.
package jsonscan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Members yields the name and raw value of each member. It stops where the
// text stops looking like an object.
func Members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		name, value, rest := member(object, '{')
		for value != nil && yield(name, value) {
			name, value, rest = member(rest, ',')
		}
	}
}

// Elements yields the raw value of each element. It stops where the text stops looking like a list.
func Elements(list []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest, more := cut(list, '['); more; rest, more = cut(rest, ',') {
			var value []byte
			if value, rest = nextValue(rest); len(value) == 0 || !yield(value) {
				return
			}
		}
	}
}

// Get follows a path of member names. It returns nil if one is missing.
func Get(object []byte, path ...string) []byte {
	for _, want := range path {
		var found []byte
		for name, value := range Members(object) {
			if string(name) == want {
				found = value
				break
			}
		}
		object = found
	}
	return object
}

// Present is Get, and returns nil for null too.
func Present(object []byte, path ...string) []byte {
	if value := Get(object, path...); string(value) != "null" {
		return value
	}
	return nil
}

// Without returns a copy of a valid object that lacks the named member, and keeps the others' values.
func Without(object []byte, unwanted string) []byte {
	return Rewrite(object, func(name, value []byte) []byte {
		if strings.EqualFold(string(name), unwanted) {
			return nil
		}
		return value
	})
}

// MayHave tells at a glance that most JSON lacks these letters, even with some of them escaped.
func MayHave(data []byte, letters string) bool {
	if bytes.Contains(data, []byte(letters)) {
		return true
	}
	for escaped := true; escaped; {
		if _, data, escaped = bytes.Cut(data, []byte(`\u00`)); len(data) > 0 && '4' <= data[0] && data[0] <= '7' {
			return true
		}
	}
	return false
}

// Rewrite returns a copy of a valid object with each value changed, or for nil, left out.
func Rewrite(object []byte, change func(name, value []byte) []byte) []byte {
	out := []byte{'{'}
	for name, value := range Members(object) {
		if value = change(name, value); value != nil {
			out = append(append(append(append(out, Quote(string(name))...), ':'), value...), ',')
		}
	}
	return append(bytes.TrimSuffix(out, []byte(",")), '}')
}

// alike reports whether some parser takes one name for the other: with _ and -
// ignored, and in any case, by Go's rules or by Java's.
func alike(name []byte, want string) bool {
	same := 0
	for same < min(len(name), len(want)) && name[same] == want[same] && name[same] < utf8.RuneSelf { // such as a namespace
		same++
	}
	name, want = name[same:], want[same:]
	if len(name) > 0 && want != "" && isLower(name[0]) && isLower(want[0]) && name[0] != want[0] { // most pairs
		return false
	}
	for {
		name, want = bytes.TrimLeft(name, "_-"), strings.TrimLeft(want, "_-")
		if len(name) == 0 || want == "" {
			return len(name) == len(want)
		}
		a, aSize := utf8.DecodeRune(name)
		b, bSize := utf8.DecodeRuneInString(want)
		if a != b && unicode.ToLower(unicode.ToUpper(a)) != unicode.ToLower(unicode.ToUpper(b)) {
			return false
		}
		name, want = name[aSize:], want[bSize:]
	}
}

func isLower(c byte) bool { return 'a' <= c && c <= 'z' }

// Readings yields, in order, the value of each member that some parser would take for one of the named.
func Readings(object []byte, names ...string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for name, value := range Members(object) {
			if slices.ContainsFunc(names, func(want string) bool { return alike(name, want) }) && !yield(value) {
				return
			}
		}
	}
}

// Pick returns the values of the named members of valid JSON, nil for those
// absent or null. It refuses an object in which another parser could find a
// different value, under a repeated name or another spelling of it.
func Pick(object []byte, names ...string) ([][]byte, error) {
	if _, ok := cut(object, '{'); !ok && object != nil {
		return nil, errors.New("a JSON object is expected")
	}
	values := make([][]byte, len(names))
	if err := PickInto(values, object, names...); err != nil {
		return nil, err
	}
	return values, nil
}

// PickInto is Pick without allocating, for at most 64 names. A value that is no object has no members.
func PickInto(values [][]byte, object []byte, names ...string) error {
	var seen uint64
	for name, value := range Members(object) {
		for i, want := range names {
			exact := string(name) == want
			if !exact && !alike(name, want) {
				continue
			}
			if seen&(1<<i) != 0 || !exact {
				return fmt.Errorf("%s is repeated or spelt another way", want)
			}
			if seen |= 1 << i; string(value) != "null" {
				values[i] = value
			}
		}
	}
	return nil
}

// PickText is Pick for one member that, if present, must be a string.
func PickText(object []byte, name string) (string, error) {
	values, err := Pick(object, name)
	if err != nil {
		return "", err
	}
	if values[0] != nil && values[0][0] != '"' {
		return "", fmt.Errorf("%s must be a string", name)
	}
	return string(Text(values[0])), nil
}

// Text returns the content of a raw string, and nil for any other value.
func Text(value []byte) []byte {
	if len(value) < 2 || value[0] != '"' {
		return nil
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1]
	}
	var text string
	if json.Unmarshal(value, &text) != nil {
		return nil
	}
	return []byte(text)
}

// TextAt returns the content of the string at a path, and "" for any other value or none.
func TextAt(object []byte, path ...string) string { return string(Text(Get(object, path...))) }

// Quote returns a text as a JSON string.
func Quote(text string) []byte {
	quoted, _ := json.Marshal(text) // a string cannot fail
	return quoted
}

// Encode leaves <, > and & as they are. It takes only what was decoded from JSON, so it cannot fail.
func Encode(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return bytes.TrimSuffix(text.Bytes(), []byte("\n"))
}

// member reads the member that follows the given punctuation.
func member(text []byte, after byte) (name, value, rest []byte) {
	text, ok := cut(text, after)
	if !ok {
		return nil, nil, nil
	}
	name, text = nextValue(text)
	if text, ok = cut(text, ':'); !ok {
		return nil, nil, nil
	}
	value, rest = nextValue(text)
	return Text(name), value, rest
}

func cut(text []byte, punctuation byte) ([]byte, bool) {
	if text = skipSpace(text); len(text) == 0 || text[0] != punctuation {
		return nil, false
	}
	return text[1:], true
}

func skipSpace(text []byte) []byte {
	for len(text) > 0 && text[0] <= ' ' {
		text = text[1:]
	}
	return text
}

// nextValue splits text after its first value, or returns nil if that never ends.
func nextValue(text []byte) (value, rest []byte) {
	text = skipSpace(text)
	depth := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '{' || c == '[':
			depth++
			continue
		case c == '"':
			i = closingQuote(text, i)
		case depth == 0 && (c == ',' || c == '}' || c == ']' || c <= ' '):
			return text[:i], text[i:]
		case c == '}' || c == ']':
			depth--
		default:
			continue
		}
		if depth == 0 && i < len(text) {
			return text[:i+1], text[i+1:]
		}
	}
	return nil, nil
}

// closingQuote finds the first quote that an odd number of backslashes does not precede.
func closingQuote(text []byte, opening int) int {
	for at := opening; ; {
		next := bytes.IndexByte(text[at+1:], '"')
		if next < 0 {
			return len(text)
		}
		at += 1 + next
		escapes := 0
		for text[at-1-escapes] == '\\' { // the opening quote ends this
			escapes++
		}
		if escapes%2 == 0 {
			return at
		}
	}
}
