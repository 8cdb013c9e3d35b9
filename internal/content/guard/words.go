package guard

import (
	"bytes"
	"slices"
	"strings"
)

// digitWords are the English names of the digits, by their value modulo ten.
var digitWords = strings.Fields("zero one two three four five six seven eight nine oh")

// firstWord is the sign that stands for "zero". Those for the other digits follow it.
const firstWord rune = -20

const maxDigitWord = len("three")

// readWord reads the name of a digit at text[i], which starts a word. It returns 0 for any other word.
func readWord(text []byte, i int, more bool) (r rune, next int) {
	var letters [maxDigitWord + 1]byte
	size := 0
	for ; size < len(letters) && i+size < len(text) && isLetter(text[i+size]); size++ {
		letters[size] = text[i+size] | 0x20
	}
	if word := letters[:size]; size > maxDigitWord || size == 0 {
		return 0, i
	} else if at := slices.Index(digitWords, string(word)); at >= 0 {
		return firstWord + rune(at%10), i + size
	} else if more && i+size == len(text) && slices.ContainsFunc(digitWords, func(name string) bool { return strings.HasPrefix(name, string(word)) }) {
		return cutShort, len(text)
	}
	return 0, i
}

// wordAround reads the word that text[i] is in, or else the one after the gap that it is in.
func wordAround(text []byte, i int, more bool) (r rune, next int) {
	for limit := i + maxGap; i < min(limit, len(text)) && !isLetter(text[i]); {
		i++
	}
	for limit := i - maxDigitWord; i > 0 && isLetter(text[i-1]); {
		if i--; i == limit {
			return 0, i
		}
	}
	return readWord(text, i, more)
}

// mayHaveWords looks for the names of two digits in a row, at places so close that no number fits between them.
func mayHaveWords(text []byte) bool {
	const stride = (shortest - 1) * len("oh ")
	if len(text) < stride || bytes.IndexByte(text, ' ') < 0 && bytes.IndexByte(text, '-') < 0 {
		return false
	}
	for i := stride - 1; i < len(text); i += stride {
		if r, next := wordAround(text, i, false); r != 0 && next < len(text)-1 {
			if r, _ = wordAround(text, next+1, false); r != 0 {
				return true
			}
		}
	}
	return false
}

// endsInWord reports whether a text may end within a number in words.
func endsInWord(text []byte) bool {
	text = lastBytes(text, maxDigitWord+1+maxGap)
	if len(text) > 0 && !isLetter(text[len(text)-1]) {
		text = bytes.TrimRight(text, " ,.-")
	}
	if len(text) == 0 || !isLetter(text[len(text)-1]) {
		return false
	}
	r, _ := wordAround(text, len(text)-1, true)
	return r != 0
}
