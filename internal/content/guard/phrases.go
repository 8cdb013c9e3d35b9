package guard

import (
	"bytes"
	"strings"
)

// maxQualifier is the most words that are read back to a personal one.
const maxQualifier = 7

// qualifiesPersonal reports whether the last words only say which card or telephone is meant, as in "card for this order" and "phone (loans)".
func qualifiesPersonal(text []byte) bool {
	if text = trimPunctuation(text); len(text) == 0 {
		return false
	}
	if open := bytes.LastIndexByte(text, '('); open >= 0 && !bytes.ContainsAny(text[open:], ")0123456789") {
		if found, _ := new(labelReader).read(text[:open]); found == personal {
			return true
		}
	}
	linked := false
	for words := 0; words < maxQualifier && wordStart(text) < len(text); words++ {
		term, _ := lastTerm(text)
		switch word := text[wordStart(text):]; {
		case term == personal:
			return linked
		case isPreposition(word), words == 0 && term == currency:
			linked = true
		case term == amount, term == reference, term == document, term == subject: // the phrase may be about that, as in "card limit for sales"
			linked = false
		}
		text = bytes.TrimRight(text[:wordStart(text)], " _-")
	}
	return false
}

func isPreposition(word []byte) bool { return isOneOf(word, " for on at in ") }

// isOneOf takes words with a space on each side.
func isOneOf(word []byte, words string) bool {
	return len(word) > 0 && strings.Contains(words, " "+strings.ToLower(string(word))+" ")
}

// subjectOf returns what a phrase is about whose last words only qualify that, as in "deposits at the branch were", "amount financed",
// "reference for your transfer:" and "余额（不含同业）为". It gives up at any word for a person, a telephone or another number.
func subjectOf(text []byte, linked bool) (found label) {
	if !linked && !bytes.HasSuffix(bytes.TrimRight(text, " *"), []byte(":")) {
		return unlabelled
	}
	read := func(head []byte) {
		if label, blank := new(labelReader).read(head); label == amount {
			found = quantity
		} else if !blank {
			found = label
		}
	}
	text = trimPunctuation(text)
	if open := bytes.LastIndexByte(text, '('); linked && open >= 0 && bytes.IndexByte(text[open:], ')') >= len(text[open:])-len(")约为") {
		read(text[:open])
	}
	if isOneOf(text[wordStart(text):], " by for from with on ") { // and the number is whom it is by or for
		return unlabelled
	}
	for article := false; wordStart(text) < len(text); {
		term, _ := lastTerm(text)
		word := text[wordStart(text):]
		text = bytes.TrimRight(text[:wordStart(text)], " _-'0123456789")
		qualifies := isOneOf(word, " for on at of in under across from by with over after before during per this last ") || len(word) > 4 && bytes.HasSuffix(word, []byte("ed"))
		if term == personal || term == identifier || term == party && !isOneOf(word, " your ") || isOneOf(word, " to ") {
			if found == unlabelled || term == personal {
				return unlabelled
			}
		} else if qualifies {
			read(text)
		} else if article { // the phrase starts there
			break
		}
		article = isOneOf(word, " the ")
	}
	if found != quantity && found != reference {
		return unlabelled
	}
	return found
}
