package guard

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A label is what a number is said to be. It is read from the words right next to the number,
// and a word that is not known ends the search, so what is in doubt is masked.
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
	dialable   // an identifier that is most often a telephone's
	identifier // as "number" is
	serial     // an identifier that people do not have
	measure    // a word such as "reached", whose sentence may be about an amount
	link       // a word such as "is", whose subject names the number
	sum        // the end of a Chinese word for an amount, which names a number only through a link
	period     // the heading of a column whose rows name its numbers
	filler

	// These name no number, and count only in its sentence.
	finance // shows that it is about money
	verb    // may have an amount as its object
	party   // who has a telephone, or what is done with one
	change  // what an amount does, as in "narrowed"
	toward  // leads from such a word to the amount, as "to" does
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
	identified label // the surest kind of identifier, once one has been passed
	linked     bool
	quantified bool
}

// beforeNumber reads the text before a number of so many digits. It is blank if it has nothing but fillers.
func (r *labelReader) beforeNumber(text []byte, digits int) (_ label, blank bool) {
	text = trimEarlierItems(text, digits)
	if names, first := namesAtEnd(text); first < maxNames {
		r.linked = !bytes.HasSuffix(text, []byte(`"`)) // as for any JSON number
		return r.ofMember(names[first:]), false
	}
	if whole, isFraction := bytes.CutSuffix(text, []byte(".")); isFraction && len(whole) > 0 && isDigit(whole[len(whole)-1]) {
		if text = bytes.TrimRight(whole, "0123456789"); string(whole[len(text):]) == "0" {
			return amount, false
		}
	}
	// The number may be the end of a code, as in PO-2026-123.
	text = trimList(bytes.TrimRight(text, "0123456789-"))
	key, isName := bytes.CutSuffix(bytes.TrimRight(text, ` "`), []byte("=")) // in a log or a query
	if isName {
		text = trimPeriod(key)
	}
	switch found, blank := r.read(text); {
	case found != personal && qualifiesPersonal(text):
		return unlabelled, false
	case isName && r.asName(found) != unlabelled:
		return r.asName(found), false
	case found == amount: // but "the balance of" may as well lead to a card
		return quantity, false
	case found == document && r.identified == unlabelled && endsInLetter(text):
		return reference, false
	case found != unlabelled || blank && !r.quantified:
		return found, blank
	}
	if found := subjectOf(text, r.linked || isName); found != unlabelled {
		return found, false
	} else if !isName && leadsToAmount(text) {
		return quantity, false
	}
	*r = labelReader{}
	return r.read(bytes.TrimRight(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
}

// trimList drops a list in brackets, whose last item names no number, as in "Lending (overdrafts, loans)".
func trimList(text []byte) []byte {
	inside, closed := bytes.CutSuffix(bytes.TrimRight(text, " :"), []byte(")"))
	if open := bytes.LastIndexByte(inside, '('); closed && open >= 0 && bytes.ContainsAny(inside[open:], ",、") {
		return text[:open]
	}
	return text
}

func endsInLetter(text []byte) bool {
	last, _ := utf8.DecodeLastRune(bytes.TrimRight(text, " "))
	return unicode.IsLetter(last)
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

// maxNames is how many of the names on the way to a member are read.
const maxNames = 3

// ofMember reads a member's name, and its parents' while that is one like "id" or "value".
func (r *labelReader) ofMember(names [][]byte) label {
	for i := len(names) - 1; i >= max(0, len(names)-maxNames); i-- {
		name := trimPeriod(lastBytes(names[i], labelWindow))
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

// trimPeriod drops the end of a name such as "revenue2025" or "outflow_30d".
func trimPeriod(name []byte) []byte {
	if last := len(name) - 1; last > 0 && isDigit(name[last-1]) && strings.IndexByte("dwmy", name[last]|0x20) >= 0 {
		name = name[:last]
	}
	return bytes.TrimRight(name, "0123456789")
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
		if text = trimPunctuation(text); len(text) == 0 {
			return unlabelled, true
		}
		var term label
		whole := text
		switch term, text = lastTerm(text); {
		case term == identifier && bytes.HasSuffix(whole, []byte("(ID")): // which is as often a person's
			return unlabelled, false
		case term == dialable, term == identifier, term == serial:
			r.identified = max(r.identified, term)
		case term == filler, term == measure:
		case term == link:
			r.linked = true
		case term == sum && r.linked && r.identified == unlabelled:
			return quantity, false
		case term == quantity:
			r.quantified = true
		case term == currency && endsInLetter(text) && isOneOf(whole[len(text):], " yuan 元 "): // which end people's names too
		case term == currency:
			if text = bytes.TrimRight(text, " "); len(text) > 0 && isDigit(text[len(text)-1]) {
				return unlabelled, false
			}
			return amount, false
		case term == party:
			r.quantified = false
			return unlabelled, false
		case term == subject && r.identified == dialable:
			return document, false
		case (term == subject || term == document) && r.identified != unlabelled:
			return reference, false
		case (term == unlabelled || term >= finance) && r.identified == serial:
			return document, false
		case term == subject, term == sum, term >= finance, term == amount && r.identified != unlabelled:
			return unlabelled, false
		default:
			return term, false
		}
	}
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
