package guard_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"

	"golang.org/x/text/width"
)

// The reference says in patterns what the detectors find, and tries them on every stretch of a text.
var (
	grouped    = regexp.MustCompile(`^(\d{3,}[ -])*(\d+X?|X)$`)
	cardForm   = regexp.MustCompile(`^(2[2-9]|[3-9]\d)\d{12,17}$`)
	mobileForm = regexp.MustCompile(`^(86|0086)?1[3-9]\d{9}$`)
	idForm     = regexp.MustCompile(`^(1[1-9]|[2-7]\d|8[0-3])\d{4}(18|19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])\d{3}[\dX]$`)
	ungroup    = strings.NewReplacer(" ", "", "-", "").Replace
)

func luhnDigit(body string) string {
	sum := 0
	for i := range body {
		d := int(body[len(body)-1-i] - '0')
		sum += [2][10]int{{0, 2, 4, 6, 8, 1, 3, 5, 7, 9}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}}[i%2][d]
	}
	return strconv.Itoa((10 - sum%10) % 10)
}

func idDigit(body string) string {
	sum := 0
	for i, weight := range []int{7, 9, 10, 5, 8, 4, 2, 1, 6, 3, 7, 9, 10, 5, 8, 4, 2} {
		sum += weight * int(body[i]-'0')
	}
	return string("10X98765432"[sum%11])
}

func isSensitive(n string) bool {
	body, check := n[:len(n)-1], n[len(n)-1:]
	return mobileForm.MatchString(n) || cardForm.MatchString(n) && luhnDigit(body) == check || idForm.MatchString(n) && idDigit(body) == check
}

// markHidden marks the characters of a text that a mask hides.
func markHidden(text []rune, hidden []bool) {
	narrow := []rune(width.Narrow.String(string(text)))
	isDigit := func(i int) bool { return 0 <= i && i < len(narrow) && '0' <= narrow[i] && narrow[i] <= '9' }
	for from := range narrow {
		for to := from + 1; isDigit(from) && !isDigit(from-1) && to <= min(len(narrow), from+30); to++ {
			stretch := string(narrow[from:to])
			if isDigit(to-1) && isDigit(to) || !grouped.MatchString(stretch) || !isSensitive(ungroup(stretch)) {
				continue
			}
			for i, nth := from, 0; i < to; i++ {
				if isDigit(i) {
					hidden[i] = hidden[i] || nth >= 3 && nth < len(ungroup(stretch))-4
					nth++
				}
			}
		}
	}
}

// A writer makes up texts, and spells them as JSON may.
type writer struct{ *rand.Rand }

func newWriter(seed int) writer { return writer{rand.New(rand.NewPCG(uint64(seed), 1))} }

func (w writer) pick(choices ...string) string { return choices[w.IntN(len(choices))] }

func (w writer) digits(n int) string {
	var digits []byte
	for range n {
		digits = append(digits, byte('0'+w.IntN(10)))
	}
	return string(digits)
}

func (w writer) number() string {
	card := w.pick("62", "4", "55") + w.digits(12+w.IntN(5))
	id := w.pick("110105", "440524") + "19" + w.digits(2) + "1231" + w.digits(3)
	return w.pick(card+luhnDigit(card), id+idDigit(id), w.pick("", "86", "0086")+"13"+w.digits(9), w.digits(1+w.IntN(70)), w.digits(1+w.IntN(6)))
}

func (w writer) text() []rune {
	var text strings.Builder
	for range 1 + w.IntN(5) {
		n, separator := w.number(), w.pick("", "", " ", "-")
		if w.IntN(4) == 0 {
			n = width.Widen.String(n)
		}
		for i, r := range []rune(n) {
			if i%4 == 0 && i > 0 {
				text.WriteString(separator)
			}
			text.WriteRune(r)
		}
		text.WriteString(w.pick("", " ", " ", "-", ", ", "号", "😀", "\n", "a", "X", `'"`))
	}
	return []rune(text.String())
}

// escape spells a text as a string's content, with needless escapes here and there.
func (w writer) escape(text string) string {
	var content strings.Builder
	for _, r := range text {
		switch quoted := strconv.Quote(string(r)); {
		case w.IntN(6) == 0:
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&content, w.pick(`\u%04x`, `\u%04X`), unit)
			}
		case r < 0x80:
			content.WriteString(quoted[1 : len(quoted)-1])
		default:
			content.WriteRune(r)
		}
	}
	return content.String()
}

// spellEach spells each character through so many layers.
func (w writer) spellEach(text []rune, layers int) (spelt []string) {
	for _, r := range text {
		spelling := string(r)
		for range layers {
			spelling = w.escape(spelling)
		}
		spelt = append(spelt, spelling)
	}
	return spelt
}

func starred(spelt []string, hidden []bool) string {
	var text strings.Builder
	for i, spelling := range spelt {
		if hidden[i] {
			spelling = "*"
		}
		text.WriteString(spelling)
	}
	return text.String()
}
