package search

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A term is the hash of something that a tool and a query can share. Hashes need no dictionary, which tools would have in common.
type term uint32

// A termKind keeps apart the terms that are spelt alike.
type termKind byte

const (
	wordTerm  termKind = iota // an English stem, a Chinese character or a pair of them
	rootTerm                  // the first letters of a word, which its relatives share
	topicTerm                 // a line of words/topics.txt
	nameTerm                  // a tool's name, whole
)

// of is FNV-1a, which hash/fnv offers only with an allocation for each string.
func (k termKind) of(text string) term {
	const offset, prime = 2166136261, 16777619
	hash := (offset ^ term(k)) * prime
	for i := range len(text) {
		hash = (hash ^ term(text[i])) * prime
	}
	return hash
}

// fold gives full-width forms and traditional characters their plain form, and drops invisible ones. It keeps letter case.
func fold(text string) string {
	if isASCII(text) {
		return text
	}
	simplified := traditional()
	return strings.Map(func(r rune) rune {
		if plain, ok := simplified[r]; ok {
			return plain
		} else if !isHan(r) && unicode.In(r, unicode.Cf, unicode.Variation_Selector) {
			return -1
		}
		return r
	}, norm.NFKC.String(text))
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

func isHan(r rune) bool {
	return 0x4e00 <= r && r <= 0x9fff || r >= 0x3400 && unicode.Is(unicode.Han, r)
}

func isChinese(word string) bool {
	first, _ := utf8.DecodeRuneInString(word)
	return isHan(first)
}

// A class is a character's part in dividing text.
type class byte

const (
	separator class = iota
	lower
	upper
	digit
	han
)

func classOf(r rune) class {
	switch {
	case isHan(r):
		return han
	case unicode.IsUpper(r):
		return upper
	case unicode.IsLetter(r):
		return lower
	case unicode.IsDigit(r):
		return digit
	}
	return separator
}

// words yields the words of folded text, with camel case divided and digits left out. A run of Chinese counts as one.
func words(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start, before := 0, separator
		for at, r := range text {
			now := classOf(r)
			if now == before && (now != upper || !startsWord(text[at+utf8.RuneLen(r):])) || before == upper && now == lower {
				before = now
				continue
			}
			if before != separator && before != digit && !yield(text[start:at]) {
				return
			}
			start, before = at, now
		}
		if before != separator && before != digit {
			yield(text[start:])
		}
	}
}

// startsWord takes what follows a capital among capitals. It tells the S of HTTPServer from the L of URLs.
func startsWord(rest string) bool {
	return len(rest) > 1 && 'a' <= rest[0] && rest[0] <= 'z' && 'a' <= rest[1] && rest[1] <= 'z'
}

// grams yields each character of a run of Chinese, with the pair that it ends. The first has none.
func grams(run string) iter.Seq2[string, string] {
	return func(yield func(single, pair string) bool) {
		before := 0
		for at, r := range run {
			end, pair := at+utf8.RuneLen(r), ""
			if at > 0 {
				pair = run[before:end]
			}
			if before = at; !yield(run[at:end], pair) {
				return
			}
		}
	}
}
