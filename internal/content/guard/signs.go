package guard

import (
	"bytes"
	"html"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// markup stands for a short tag, such as </b>.
const markup rune = -2

// maxSign is the longest character reference or tag that is read as one sign.
const maxSign = len("&#x0ff10;")

// readSign reads what a person would see at text[i]: a character through the escapes of JSON,
// URLs and HTML, or a tag. A full-width form comes as its plain one.
func readSign(text []byte, i int, more bool) (r rune, next int) {
	if r, next = rune(text[i]), i+1; r == '\\' || r >= utf8.RuneSelf {
		r, next = readChar(text, i, maxLayers)
	}
	if r == '%' || r == '&' || r == '<' {
		r, next = readCoded(r, text, next, more)
	}
	if '！' <= r && r <= '～' {
		r += '!' - '！'
	}
	return r, next
}

// readCoded reads what the character before text[i] opens, or else leaves it as it is.
func readCoded(opener rune, text []byte, i int, more bool) (r rune, next int) {
	var name [maxSign]byte
	size, closer, end := 0, rune(0), i
	for ; size < len(name) && (opener != '%' || size < 2); size++ {
		if closer, end = readChar(text, end, maxLayers); closer == cutShort && more {
			return cutShort, len(text)
		} else if c := byte(closer); closer != rune(c) || !isLetter(c) && !isDigit(c) && c != '#' && c != '/' {
			break
		}
		name[size] = byte(closer)
	}
	switch {
	case size == 0:
	case opener == '%' && size == 2:
		// Letters need no escape, and what looks like one is rather a number behind a percentage.
		if code, err := strconv.ParseUint(string(name[:2]), 16, 8); err == nil && (' ' <= code && code <= '@' || code > 'z' || !isDigit(name[1])) {
			return rune(code), end
		}
	case opener == '<' && closer == '>' && !isDigit(name[0]):
		return markup, end
	case opener == '&' && closer == ';':
		meant := html.UnescapeString("&" + string(name[:size]) + ";")
		if r, n := utf8.DecodeRuneInString(meant); n == len(meant) {
			return r, end
		}
	}
	return opener, i
}

func isDigit(c byte) bool  { return c-'0' < 10 }
func isLetter(c byte) bool { return c|0x20-'a' < 26 }

// numerals has the value of each Chinese digit, plus one: everyday, spoken and financial.
var numerals = func() (values [1 << 16]byte) {
	for value, forms := range strings.Fields("〇零 一幺壹 二贰貳 三叁參 四肆 五伍 六陆陸 七柒 八捌 九玖") {
		for _, r := range forms {
			values[r] = byte(value + 1)
		}
	}
	return values
}()

// A script is a way to write digits. A number keeps to one.
type script uint8

const (
	arabic script = iota
	chinese
	english
)

func digitOf(r rune) (value byte, _ script, ok bool) {
	switch {
	case r < 0:
		return byte(r - firstWord), english, r < firstWord+10
	case r < '〇' || r > 0xffff:
		return byte(r - '0'), arabic, '0' <= r && r <= '9'
	}
	return numerals[r] - 1, chinese, numerals[r] > 0
}

// A gap is what stands between a digit and the one before it.
type gap uint8

const (
	joined gap = iota
	spaced     // one space or dash
	dotted     // dots, markup or several of those, which seldom part two numbers
	listed     // commas, line breaks or several spaces, which often do
	broken
)

// maxGap is the most signs in one.
const maxGap = 3

// widen returns what a gap becomes with one more sign.
func (g gap) widen(r rune) gap {
	switch {
	case r == ' ', r == '\u00a0', r == '\u3000', '\u2002' <= r && r <= '\u200a', r == '\u202f':
		if g == spaced {
			return listed
		}
		return max(g, spaced)
	case r == '-', r == '−', '\u200b' <= r && r <= '\u2015', r == '\u00ad', r == '\u2060', r == '\ufeff': // dashes, and what is invisible
		return max(g, min(g+1, dotted))
	case r == '.', r == '_', r == '·', r == '*', r == ')', r == markup:
		return max(g, dotted)
	case r == ',', r == '/', r == '\n', r == '\r', r == '\t':
		return max(g, listed)
	}
	return broken
}

var exponentForm = regexp.MustCompile(`^\.(\d{10,18})[eE]\+?(\d\d)\b`)

// isWholeInExponentForm reports whether the text after a first digit makes a whole number of it, as in 1.3812345678E10.
func isWholeInExponentForm(rest []byte) bool {
	if rest = rest[:min(len(rest), longest+len(".e+18"))]; len(rest) < shortest+3 || !isDigit(rest[shortest-1]) || !bytes.ContainsAny(rest, "eE") {
		return false
	}
	parts := exponentForm.FindSubmatch(rest)
	return parts != nil && string(parts[2]) == strconv.Itoa(len(parts[1]))
}
