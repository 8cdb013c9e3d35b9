package guard_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"unicode/utf16"

	"golang.org/x/text/width"

	"github.com/qifeng-gateway/qifeng/internal/test/masks"
)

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
	return w.pick(card+masks.LuhnDigit(card), id+masks.IDDigit(id), w.pick("", "86", "0086")+"13"+w.digits(9), w.digits(1+w.IntN(70)), w.digits(1+w.IntN(6)))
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
		text.WriteString(w.pick("", " ", " ", "-", ", ", "号", "😀", "\n", "z", "X", `'"`))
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
