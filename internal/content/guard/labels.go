package guard

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A label is what a number is said to be. Only words right next to the number
// count, and a word that is not known ends the search, so what is in doubt is masked.
type label uint8

const (
	unlabelled label = iota
	personal         // a card, an ID or a telephone
	amount
	reference
	document // an order, say, which may come with its own number or with a telephone's
	quantity // an amount or a card, as under "debit"

	// These lead on to the words before them.
	currency   // an amount, unless it is the unit of an earlier number
	subject    // a reference, if an identifier follows
	identifier // as "number" is
	serial     // an identifier that people do not have
	measure    // a word such as "reached", whose sentence may be about an amount
	link       // a word such as "is", whose subject names the number
	sum        // the end of a Chinese word for an amount, which names a number only through a link
	period     // the heading of a column whose rows name its numbers
	filler
)

func (l label) spares(kind Detector) bool {
	return l == amount || l == reference || l == document && kind != Mobile || l == quantity && kind == Mobile
}

// So many bytes before a number are read for its label, and so many after it for its unit.
const labelWindow, unitWindow = 128, 24

// spellPlainly appends a text without its escapes and full-width forms. Tags stay, since their names are labels.
func spellPlainly(plain, text []byte) []byte {
	for i := 0; i < len(text); {
		r, next := rune(text[i]), i+1
		if r == '\\' || r == '%' || r == '&' || r >= utf8.RuneSelf {
			r, next = readSign(text, i, false)
		}
		if r == '\u00a0' || r == '\u3000' || r < 0 || r == utf8.RuneError {
			r = ' '
		}
		plain, i = utf8.AppendRune(plain, r), next
	}
	return plain
}

// A labelReader reads words from the last to the first.
type labelReader struct {
	identified label // identifier or serial, once one has been passed
	measured   bool
	linked     bool
	quantified bool
	passed     bool // any word
}

// beforeNumber reads the text before a number of so many digits. It is blank if it has nothing but fillers.
func (r *labelReader) beforeNumber(text []byte, digits int) (_ label, blank bool) {
	text = trimEarlierItems(text, digits)
	if whole, isFraction := bytes.CutSuffix(text, []byte(".")); isFraction && len(whole) > 0 && isDigit(whole[len(whole)-1]) {
		if text = bytes.TrimRight(whole, "0123456789"); string(whole[len(text):]) == "0" {
			return amount, false
		}
	}
	// The number may be the end of a code, as in PO-2026-123.
	text = bytes.TrimRight(text, "0123456789-")
	switch found, blank := r.read(text); {
	case found != personal && qualifiesPersonal(text):
		return unlabelled, false
	case endsInName(text) && r.asName(found) != unlabelled:
		return r.asName(found), false
	case found == amount: // but "the balance of" may as well lead to a card
		return quantity, false
	case found == document && r.identified == unlabelled && endsInLetter(text):
		return reference, false
	case found != unlabelled || blank && !r.quantified:
		return found, blank
	}
	if found := subjectOf(text, r.linked); found != unlabelled {
		return found, false
	}
	*r = labelReader{}
	return r.read(bytes.TrimRight(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
}

func endsInLetter(text []byte) bool {
	last, _ := utf8.DecodeLastRune(bytes.TrimRight(text, " "))
	return unicode.IsLetter(last)
}

// endsInName is true of a key in a log or a query, and of a member of JSON that comes in pieces.
func endsInName(text []byte) bool {
	text = bytes.TrimRight(text, ` "`)
	return bytes.HasSuffix(text, []byte(`":`)) || bytes.HasSuffix(text, []byte("="))
}

// trimEarlierItems lets the items of a list share its label, if they are of one length, and so the ends of a range.
func trimEarlierItems(text []byte, digits int) []byte {
	if start, isRange := bytes.CutSuffix(text, []byte(" to ")); isRange {
		if rest := bytes.TrimRight(start, "0123456789,."); bytes.HasSuffix(rest, []byte(" from ")) {
			return rest
		}
	}
	for {
		item := bytes.TrimRight(bytes.TrimSuffix(bytes.TrimRight(text, " "), []byte("and")), " ,、/和与及")
		rest := bytes.TrimRight(item, "0123456789")
		if len(item) == len(text) || len(item)-len(rest) != digits {
			return text
		}
		text = rest
	}
}

// ofMember reads a member's name, and its parents' while that is one like "id" or "value".
func (r *labelReader) ofMember(names [][]byte) label {
	for i := len(names) - 1; i >= max(0, len(names)-3); i-- {
		name := bytes.TrimRight(lastBytes(names[i], labelWindow), "0123456789")
		switch found, blank := r.read(name); {
		case found != personal && qualifiesPersonal(name):
			return unlabelled
		case found == amount && i > 0:
			return amountUnder(lastBytes(names[i-1], labelWindow))
		case r.asName(found) != unlabelled:
			return r.asName(found)
		case !blank:
			return subjectOf(name, true)
		}
	}
	return unlabelled
}

// amountUnder returns what an amount's name means under a parent. Contacts have no "sales", and cards no balance as long as their numbers.
func amountUnder(parent []byte) label {
	term, before := lastTerm(parent)
	if term != personal {
		return amount
	} else if word := bytes.ToLower(parent[len(before):]); bytes.Contains(word, []byte("card")) || bytes.Contains(word, []byte("卡")) {
		return quantity
	}
	return unlabelled
}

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

func isPreposition(word []byte) bool { return isOneOf(word, " for on at ") }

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
		if term == personal || term == identifier || isOneOf(word, parties) {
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

// asName returns what has been found if the words are a name, which is surer of its value than prose is.
func (r *labelReader) asName(found label) label {
	switch {
	case r.identified != unlabelled:
	case found == document:
		return reference
	case found == unlabelled && r.quantified:
		return quantity
	}
	return found
}

func (r *labelReader) read(text []byte) (_ label, blank bool) {
	for {
		if text = trimPunctuation(text); r.passed && bytes.HasSuffix(text, []byte("{")) { // the parent of an "id" or a "value"
			text = trimPunctuation(text[:len(text)-1])
		}
		if len(text) == 0 {
			return unlabelled, true
		}
		var term label
		r.passed = true
		switch term, text = lastTerm(text); {
		case term == identifier, term == serial:
			r.identified = max(r.identified, term)
		case term == filler:
		case term == link:
			r.linked = true
		case term == sum && r.linked && r.identified == unlabelled:
			return quantity, false
		case term == quantity:
			r.quantified = true
		case term == measure:
			r.measured = true
		case term == unlabelled && r.measured:
			return amountInClause(text), false
		case term == currency:
			if text = bytes.TrimRight(text, " "); len(text) > 0 && isDigit(text[len(text)-1]) {
				return unlabelled, false
			}
			return amount, false
		case (term == subject || term == document) && r.identified != unlabelled:
			return reference, false
		case term == unlabelled && r.identified == serial:
			return document, false
		case term == subject, term == sum, term == amount && r.identified != unlabelled:
			return unlabelled, false
		default:
			return term, false
		}
	}
}

// amountInClause looks past the words that it does not know.
func amountInClause(text []byte) label {
	for text = bytes.TrimRight(text, " '-"); wordStart(text) < len(text); text = bytes.TrimRight(text[:wordStart(text)], " '-") {
		if term, _ := lastTerm(text); term == amount || term == personal {
			return term
		}
	}
	return unlabelled
}

// trimPunctuation drops what may stand between a label and its value, but not the end of a sentence or a line.
func trimPunctuation(text []byte) []byte {
	for {
		text = bytes.TrimRightFunc(text, isPunctuation)
		if line := bytes.TrimRight(text, "\r\n *"); len(line) < len(text) && bytes.HasSuffix(line, []byte(":")) {
			text = line
		} else if word, dot := bytes.CutSuffix(text, []byte(".")); dot && isAbbreviation(word[wordStart(word):]) {
			return word
		} else {
			return text
		}
	}
}

func isPunctuation(r rune) bool {
	switch r {
	case ' ', '\t', ':', '=', '#', '"', '\'', '`', '*', '_', '-', '+', '/', '|', '(', ')', '[', '<', '>', '【', '】', '“', '「':
		return true
	}
	return false
}

func isAbbreviation(word []byte) bool {
	return len(word) <= 3 && lookUp(word) != unlabelled && !bytes.EqualFold(word, []byte("fee"))
}
