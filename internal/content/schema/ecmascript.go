package schema

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// These are the insides of classes.
const (
	anything       = `\x00-` + "\U0010FFFF"
	lineTerminator = `\x0a\x0d` + "\u2028\u2029"
)

var classEscapes = map[string]string{
	`\d`: `0-9`,
	`\D`: `\x00-\x2f\x3a-` + "\U0010FFFF",
	`\w`: `0-9A-Z_a-z`,
	`\W`: `\x00-\x2f\x3a-\x40\x5b-\x5e\x60\x7b-` + "\U0010FFFF",
	`\s`: `\x09-\x0d\x20` + "\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff",
	`\S`: `\x00-\x08\x0e-\x1f\x21-` + "\u009f\u00a1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e\u2030-\u205e\u2060-\u2fff\u3001-\ufefe\uff00-\U0010FFFF",
}

var (
	// structure is what both engines take as it stands.
	structure     = regexp.MustCompile(`^(?:[$^|)]|\\[bB]|\(\?(?:[:=!]|<[=!]|<[^>]+>))`)
	quantifier    = regexp.MustCompile(`^(?:[*+?]|\{0*(\d+)(?:(,)(?:0*(\d+))?)?\})\??`)
	backReference = regexp.MustCompile(`^\\(?:[1-9]\d*|k<[^>]+>)`)
	classEscape   = regexp.MustCompile(`^\\(?:[dDwWsS]|[pP]\{[\w=]+\})`)
	posixClass    = regexp.MustCompile(`^\[:\^?[a-z]+:\]`)
	codeEscape    = regexp.MustCompile(`^\\(?:x([[:xdigit:]]{2})|u\{0*([[:xdigit:]]{1,6})\}|(u[[:xdigit:]]{4})|(0[0-7]{0,2})|c([A-Za-z])|([tnvfrb]))`)
)

// translate restates an ECMAScript pattern, as the u flag reads it, in a form that leaves RE2 and
// regexp2 nothing to differ on: each class is spelt out, and each literal is unmistakable.
// It also takes what is allowed only without that flag and is plain in meaning, such as \- or a lone ].
func translate(source string) (plain string, refersBack bool, err error) {
	t := translation{rest: source}
	for t.rest != "" && t.err == nil {
		t.term()
	}
	return t.out.String(), t.refersBack, t.err
}

type translation struct {
	rest       string
	out        strings.Builder
	refersBack bool
	err        error
}

func (t *translation) take(token *regexp.Regexp) []string {
	groups := token.FindStringSubmatch(t.rest)
	if groups != nil {
		t.rest = t.rest[len(groups[0]):]
	}
	return groups
}

func (t *translation) skip(prefix string) (found bool) {
	t.rest, found = strings.CutPrefix(t.rest, prefix)
	return found
}

func (t *translation) refuse() {
	if t.err == nil {
		t.err = fmt.Errorf("it is not ECMAScript at %.12q", t.rest)
	}
}

func (t *translation) term() {
	if token := t.take(structure); token != nil {
		t.out.WriteString(token[0])
	} else if token := t.take(quantifier); token != nil {
		t.quantifier(token)
	} else if token := t.take(backReference); token != nil {
		t.refersBack = true
		t.out.WriteString("(?:" + token[0] + ")") // apart from a digit that follows
	} else if strings.HasPrefix(t.rest, "(?") {
		t.refuse()
	} else if t.skip("(") {
		t.out.WriteString("(")
	} else if t.skip(".") {
		t.writeClass(true, lineTerminator)
	} else if t.skip("[") {
		t.class()
	} else if set, r := t.atom(); set != "" {
		t.writeClass(false, set)
	} else {
		t.writeClass(false, between(r, r))
	}
}

// quantifier drops leading zeros, with which RE2 takes the braces for text.
func (t *translation) quantifier(token []string) {
	if token[1] == "" {
		t.out.WriteString(token[0])
		return
	}
	_, lazy, _ := strings.Cut(token[0], "}")
	t.out.WriteString("{" + token[1] + token[2] + token[3] + "}" + lazy)
}

func (t *translation) class() {
	negated, inside := t.skip("^"), ""
	for t.err == nil && !t.skip("]") {
		if posixClass.MatchString(t.rest) {
			t.refuse()
		}
		set, low := t.atom()
		if strings.HasPrefix(t.rest, "-]") || !t.skip("-") {
			inside += setOrRune(set, low)
		} else if other, high := t.atom(); set != "" || other != "" { // as in [\w-.], which is no range
			inside += setOrRune(set, low) + literal('-') + setOrRune(other, high)
		} else if low <= high {
			inside += between(low, high)
		} else {
			t.refuse()
		}
	}
	t.writeClass(negated, inside)
}

func (t *translation) writeClass(negated bool, inside string) {
	if inside == "" { // RE2 has neither [] nor [^]
		negated, inside = !negated, anything
	}
	if r, _ := utf8.DecodeRuneInString(inside); negated && r >= 0xffff {
		inside += `\p{Cs}` // which no text holds; regexp2 can miss a match of all but one astral character
	}
	if negated {
		inside = "^" + inside
	}
	t.out.WriteString("[" + inside + "]")
}

// atom reads a class escape, and returns its inside, or else one character.
func (t *translation) atom() (set string, r rune) {
	if token := t.take(classEscape); token != nil {
		if set, ok := classEscapes[token[0]]; ok {
			return set, 0
		}
		return token[0], 0
	}
	if escape := t.rest; t.take(codeEscape) != nil {
		return "", t.code(escape)
	}
	escaped := t.skip(`\`)
	r, size := utf8.DecodeRuneInString(t.rest)
	if size == 0 || escaped && isAlphanumeric(r) { // such as \A or \z, which the author did not mean as letters
		t.refuse()
	}
	t.rest = t.rest[size:]
	return "", r
}

// code returns the character for which the text begins with a codeEscape.
func (t *translation) code(text string) rune {
	token := codeEscape.FindStringSubmatch(text)
	hex, unit, octal, control, named := token[1]+token[2], token[3], token[4], token[5], token[6]
	switch {
	case unit != "":
		r, size := codePoint([]byte(text[:min(len(text), 12)]))
		t.rest = text[size:]
		return r
	case control != "":
		return rune(control[0] % 32)
	case named != "":
		return rune("\t\n\v\f\r\b"[strings.Index("tnvfrb", named)])
	case octal != "":
		code, _ := strconv.ParseInt(octal, 8, 32)
		return rune(code)
	}
	code, _ := strconv.ParseInt(hex, 16, 32)
	if code > unicode.MaxRune {
		t.refuse()
	}
	return rune(code)
}

func setOrRune(set string, r rune) string {
	if set != "" {
		return set
	}
	return between(r, r)
}

// between returns a range without the surrogates at its ends, which no text holds.
func between(low, high rune) string {
	if utf16.IsSurrogate(low) {
		low = 0xe000
	}
	if utf16.IsSurrogate(high) {
		high = 0xd7ff
	}
	if low > high {
		return ""
	} else if low == high {
		return literal(low)
	}
	return literal(low) + "-" + literal(high)
}

func literal(r rune) string {
	if r < utf8.RuneSelf && !isAlphanumeric(r) {
		return fmt.Sprintf(`\x%02x`, r)
	}
	return string(r)
}

func isAlphanumeric(r rune) bool {
	return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r))
}
