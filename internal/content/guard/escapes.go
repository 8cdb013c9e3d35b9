package guard

import (
	"bytes"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// maxLayers is how many times a text may have been put into a JSON string.
const maxLayers = 4

// cutShort stands for an escape that the text ends within.
const cutShort rune = -1

// readChar reads the character at text[i] through so many layers of JSON
// escapes. A backslash that starts no escape stands for itself.
func readChar(text []byte, i, layers int) (r rune, next int) {
	switch {
	case i == len(text):
		return cutShort, i
	case layers == 0 || text[i] != '\\':
		r, size := utf8.DecodeRune(text[i:])
		return r, i + size
	}
	if r, next = readChar(text, i, layers-1); r != '\\' {
		return r, next
	}
	letter, end := readChar(text, next, layers-1)
	if at := strings.IndexRune(`"\/bfnrt`, letter); at >= 0 {
		return rune("\"\\/\b\f\n\r\t"[at]), end
	}
	var code rune
	for n := 0; letter == 'u'; n++ {
		if n == 4 {
			return code, end
		}
		r, end = readChar(text, end, layers-1)
		if at := strings.IndexRune("0123456789abcdef0123456789ABCDEF", r); at >= 0 {
			code = code<<4 | rune(at&15)
		} else if letter = 0; r == cutShort {
			letter = cutShort
		}
	}
	if letter == cutShort {
		return cutShort, len(text)
	}
	return '\\', next
}

// readEscape reads the escape at content[i] as a JSON parser would.
func readEscape(content []byte, i int) (r rune, next int) {
	if r, next = readChar(content, i, 1); utf16.IsSurrogate(r) {
		low, end := readChar(content, next, 1)
		if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
			return pair, end
		}
	}
	if !utf8.ValidRune(r) {
		r = utf8.RuneError
	}
	return r, next
}

// unescape appends the text that a string's content stands for.
func unescape(text, content []byte) []byte {
	for {
		i := bytes.IndexByte(content, '\\')
		if i < 0 {
			return append(text, content...)
		}
		r, next := readEscape(content, i)
		text, content = utf8.AppendRune(append(text, content[:i]...), r), content[next:]
	}
}

// An escaper finds places of an unescaped text in the string's content. It only moves forwards.
type escaper struct {
	content           []byte
	inText, inContent int
}

func (e *escaper) find(place int) int {
	for e.inText < place {
		if e.content[e.inContent] != '\\' {
			e.inText, e.inContent = e.inText+1, e.inContent+1
			continue
		}
		r, next := readEscape(e.content, e.inContent)
		e.inText, e.inContent = e.inText+utf8.RuneLen(r), next
	}
	return e.inContent
}

// isPlain reports whether no escape lies between the latest place that was found and another.
func (e *escaper) isPlain(place int) bool {
	return bytes.IndexByte(e.content[e.inContent:e.inContent+place-e.inText], '\\') < 0
}

var escapeQuotes = strings.NewReplacer(`"`, `\"`, `\`, `\\`)
