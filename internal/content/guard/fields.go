package guard

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// hasField reports whether a text that is no JSON names a field as a path does. Its value cannot be told from the rest.
func (in *inspector) hasField(text []byte) bool {
	return len(text) > 0 && slices.ContainsFunc(in.paths, func(rule pathRule) bool {
		name, lastLine := []byte(rule.path.lastName()), bytes.LastIndexByte(text, '\n')
		for from := 0; ; from += len(name) {
			at := bytes.Index(text[from:], name)
			if from += at; at < 0 {
				return false
			} else if isField(lastBytes(text[:from], labelWindow), text[from+len(name):], from < lastLine) {
				return true
			}
		}
	})
}

// isField reports whether what stands around a word makes it the name of an element, of a key or of a column.
func isField(before, after []byte, hasRows bool) bool {
	previous, _ := utf8.DecodeLastRune(before)
	if next, _ := utf8.DecodeRune(after); isNamePart(previous) || isNamePart(next) {
		return false
	}
	if previous == ':' { // a namespace
		before = bytes.TrimRightFunc(before[:len(before)-1], isNamePart)
	}
	if bytes.HasSuffix(before, []byte("<")) || bytes.HasPrefix(after, []byte("</t")) {
		return true
	}
	const quotes = `"'\*` + "`\ufeff"
	inSentence := bytes.HasSuffix(before, []byte(", ")) || bytes.HasPrefix(after, []byte(", "))
	opener, _ := utf8.DecodeLastRune(append([]byte("\n"), bytes.TrimRight(before, " "+quotes)...))
	switch closer, _ := utf8.DecodeRune(bytes.TrimLeft(after, " "+quotes)); closer {
	case '=':
		return true
	case ':', '：':
		return previous == '"' || strings.ContainsRune("\n\t{,-", opener)
	default:
		return hasRows && !inSentence && strings.ContainsRune("\n,;|\t", opener) && strings.ContainsRune("\r\n,;|\t", closer)
	}
}

func isNamePart(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }
