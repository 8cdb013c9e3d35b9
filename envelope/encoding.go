package envelope

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"

	vectorbase64 "github.com/segmentio/asm/base64"
	vectorutf8 "github.com/segmentio/asm/utf8"

	"github.com/qifeng-gateway/qifeng/envelope/bulk"
)

var strictBase64 = base64.StdEncoding.Strict()

// decodeBase64 appends to dst, and accepts only text that re-encodes to itself.
func decodeBase64(dst, text []byte) ([]byte, bool) {
	out, err := strictBase64.AppendDecode(dst, text)
	// The length betrays line breaks, which even the strict decoder skips.
	return out, err == nil && strictBase64.EncodedLen(len(out)-len(dst)) == len(text)
}

// decodeCiphertext is decodeBase64 with vectors. It does re-encode, so it need not trust their decoder.
func decodeCiphertext(dst, text []byte) ([]byte, bool) {
	const room = 4 << 10 // to re-encode in
	start := len(dst)
	dst = slices.Grow(dst, len(text)+room)
	size, err := vectorbase64.StdEncoding.Decode(dst[start:start+len(text)], text)
	if err != nil || strictBase64.EncodedLen(size) != len(text) {
		return dst, false
	}
	dst = dst[:start+size]
	for piece := range slices.Chunk(dst[start:], room/4*3) {
		again := bulk.AppendBase64(dst[len(dst):], piece)
		if !bytes.HasPrefix(text, again) {
			return dst, false
		}
		text = text[len(again):]
	}
	return dst, true
}

// decodeHex fills dst exactly, from lower-case digits.
func decodeHex(dst, text []byte) bool {
	if len(text) != 2*len(dst) || bytes.ContainsAny(text, "ABCDEF") {
		return false
	}
	_, err := hex.Decode(dst, text)
	return err == nil
}

type chars interface{ string | []byte }

func printable[T chars](s T) bool {
	for i := range len(s) {
		if s[i] < 0x20 || s[i] > 0x7e {
			return false
		}
	}
	return true
}

// isDecimal reports whether s is a number without sign or leading zero.
func isDecimal(s string) bool {
	return s != "" && strings.Trim(s, "0123456789") == "" && (s[0] != '0' || s == "0")
}

// isWord reports whether s is made of ASCII letters, digits and the given punctuation.
func isWord(s, punctuation string) bool {
	return s != "" && !strings.ContainsFunc(s, func(c rune) bool {
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		return !alphanumeric && !strings.ContainsRune(punctuation, c)
	})
}

// isToken reports whether s is a token of RFC 9110, such as a header name.
func isToken(s string) bool { return isWord(s, "!#$%&'*+-.^_`|~") }

// isEventData reports whether SSE can carry data unchanged.
func isEventData(data []byte) bool {
	return bytes.IndexByte(data, '\r') < 0 && vectorutf8.Valid(data)
}
