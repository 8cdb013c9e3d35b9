package guard

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

// skipHarmless passes over prose, and over plain digits that stand alone and are nothing
// of ours. That is the whole of most texts, which then need no reading sign by sign.
func skipHarmless(text []byte, more bool) int {
	var values [longest + 1]byte
	for i := 0; ; {
		i += skipProse(text[i:])
		size := 0
		for _, c := range text[i:min(len(text), i+len(values))] {
			if !isDigit(c) {
				break
			}
			values[size] = c - '0'
			size++
		}
		if size == 0 || !endsRun(text[i+size:], size, more) || size >= shortest && size <= longest && number(values[:size]).resemblesAny() {
			return i
		}
		i += size
	}
}

// endsRun reports whether a run is sure to end before the rest of a text, with a group of that size.
func endsRun(rest []byte, size int, more bool) bool {
	if len(rest) == 0 {
		return !more
	}
	c := rest[0]
	return c == '"' || c == ':' || isLetter(c) && size != 17 || size == minGroup-1 && (c == ' ' || c == '-' || c == ',' || c == '.')
}

// skipProse returns the first place where a digit may start.
func skipProse(text []byte) int {
	for i := 0; ; {
		for ; i+8 <= len(text); i += 8 {
			if marks := markNotProse(binary.LittleEndian.Uint64(text[i:])); marks != 0 {
				i += bits.TrailingZeros64(marks) / 8
				break
			}
		}
		for ; i < len(text) && text[i] < utf8.RuneSelf; i++ {
			if c := text[i]; isDigit(c) || c == '\\' || c == '%' || c == '&' {
				return i
			}
		}
		for ; i < len(text) && text[i] >= utf8.RuneSelf; i++ {
			if text[i]&0xf0 == 0xe0 && i+2 < len(text) { // the three bytes of a Chinese or full-width character
				if r := rune(text[i]&15)<<12 | rune(text[i+1]&63)<<6 | rune(text[i+2]&63); numerals[r] > 0 || '０' <= r && r <= '９' {
					return i
				}
				i += 2
			}
		}
		if i >= len(text) {
			return len(text)
		}
	}
}

// Eight bytes are looked at in one word. A byte is marked by its highest bit.
const eachByte, highBits = 0x0101010101010101, 0x8080808080808080

// markBetween marks the ASCII bytes from least to most.
func markBetween(word uint64, least, most byte) uint64 {
	word &^= highBits
	return (word + eachByte*uint64(0x80-least)) &^ (word + eachByte*uint64(0x7f-most)) & highBits
}

func markNotProse(word uint64) uint64 {
	return word&highBits | markBetween(word, '0', '9') | markBetween(word, '%', '&') | markBetween(word, '\\', '\\')
}

// mayEndOpen is false for most texts that cannot end within a number, at a glance.
func mayEndOpen(text []byte) bool {
	end := text[max(0, len(text)-(maxGap+1)*maxSign):]
	return skipProse(end) < len(end) || endsInWord(end)
}
