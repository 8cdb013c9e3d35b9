package guard

import (
	"bytes"
	"unicode/utf8"
)

// leadsToAmount is for a number that has no label. It reports whether the last word of a text is one that
// an amount follows, in a sentence that is about money and says nothing of people or telephones.
// Neither is enough alone: "the loan is with Li" is about money, and "she has" may lead to anything.
func leadsToAmount(text []byte) bool {
	lead, text, ok := leadOf(text)
	if !ok {
		return false
	}
	var money, changes bool
	for text = lastSentence(text); len(text) > 0; {
		var term label
		switch term, text = lastWord(text); term {
		case personal, party, dialable, identifier:
			return false
		case amount, sum, currency, finance:
			money = true
		case change:
			changes = true
		}
	}
	return money && (changes || lead != toward)
}

// leadOf returns the last word but for fillers, and what is before it. Only a known word leads to an amount:
// the verbs that take a telephone number, from "ping" to 详询, are too many to list.
func leadOf(text []byte) (_ label, before []byte, ok bool) {
	for {
		text = bytes.TrimRight(text, " *")
		switch term, before := lastTerm(text); term {
		case filler:
			text = before
		case link, measure, quantity, verb, change, toward:
			return term, before, true
		default: // "bonds" with a number after it may as well be a department
			return term, before, term == finance && !isLetter(text[len(text)-1])
		}
	}
}

var sentenceEnds = [][]byte{[]byte("\n"), []byte(". "), []byte(";"), []byte("。"), []byte(`"`)}

func lastSentence(text []byte) []byte {
	for _, end := range sentenceEnds {
		if at := bytes.LastIndex(text, end); at >= 0 {
			text = text[at+len(end):]
		}
	}
	return text
}

// lastWord is lastTerm, but also steps over a word or a sign that is not known.
func lastWord(text []byte) (label, []byte) {
	if term, before := lastTerm(text); term != unlabelled {
		return term, before
	}
	_, size := utf8.DecodeLastRune(text)
	return unlabelled, text[:min(wordStart(text), len(text)-size)]
}
