package guard

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

// skipHarmless passes over prose, over small figures, and over plain digits that stand alone and are
// nothing of ours. That is the whole of most texts, which then need no reading sign by sign.
func skipHarmless(text []byte, more bool) int {
	for i := 0; ; {
		i += skipProse(text[i:])
		size := countDigits(text[i:])
		if size == 0 || size >= shortest && size <= longest && resemblesAny(text[i:i+size]) {
			return i
		}
		digits, end := size, i+size
		for ; digits < shortest && end < len(text) && (isDigit(text[end]) || text[end] == ' ' || text[end]-',' < 3); end++ { // or one of ",-."
			if isDigit(text[end]) {
				digits++
			}
		}
		if digits != size && digits == shortest || !endsRun(text[end:], digits, more) {
			return i
		}
		i = end
	}
}

func countDigits(text []byte) (n int) {
	for ; n+8 <= len(text); n += 8 {
		if word := binary.LittleEndian.Uint64(text[n:]); markBetween(word&^highBits, '0', '9')&^word&highBits != highBits {
			break
		}
	}
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return n
}

func resemblesAny(digits []byte) bool {
	n := make(number, longest)[:len(digits)]
	for i, c := range digits {
		n[i] = c - '0'
	}
	return likeCard(n)|likeID(n)|likeMobile(n) != unlike
}

// endsRun reports whether a run of so many digits is sure to end before the rest of a text.
func endsRun(rest []byte, digits int, more bool) bool {
	if len(rest) == 0 {
		return !more
	}
	c := rest[0]
	return c == '"' || c == ':' || isLetter(c) && digits != 17 || 0xe4 <= c && c <= 0xe9 // as a Chinese character starts
}

// skipProse returns the first place where a digit may start.
func skipProse(text []byte) int {
	for rest := text; len(rest) > 0; {
		for ; len(rest) >= 8; rest = rest[8:] {
			word := binary.LittleEndian.Uint64(rest)
			ascii := word &^ highBits
			if marks := (word | markBetween(ascii, '0', '9') | markBetween(ascii, '%', '&') | markBetween(ascii, '\\', '\\')) & highBits; marks != 0 {
				rest = rest[bits.TrailingZeros64(marks)/8:]
				break
			}
		}
		for ; len(rest) > 0 && rest[0] < utf8.RuneSelf; rest = rest[1:] {
			if c := rest[0]; isDigit(c) || c == '\\' || c == '%' || c == '&' {
				return len(text) - len(rest)
			}
		}
		for ; len(rest) > 0 && rest[0] >= utf8.RuneSelf; rest = rest[1:] {
			if rest[0]&0xf0 == 0xe0 && len(rest) > 2 { // the three bytes of a Chinese or full-width character
				if r := rune(rest[0]&15)<<12 | rune(rest[1]&63)<<6 | rune(rest[2]&63); numerals[r] > 0 || '０' <= r && r <= '９' {
					return len(text) - len(rest)
				}
				rest = rest[2:]
			}
		}
	}
	return len(text)
}

// Eight bytes are looked at in one word. A byte is marked by its highest bit.
const eachByte, highBits = 0x0101010101010101, 0x8080808080808080

// markBetween marks the bytes from least to most, in a word of ASCII.
func markBetween(word uint64, least, most byte) uint64 {
	return (word + eachByte*uint64(0x80-least)) &^ (word + eachByte*uint64(0x7f-most))
}

// mayEndOpen is false for most texts that cannot end within a number, at a glance.
func mayEndOpen(text []byte) bool {
	end := lastBytes(text, (maxGap+1)*(maxSign+1)) // in whole words
	return skipProse(end) < len(end) || endsInWord(end)
}
