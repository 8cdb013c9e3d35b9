// Package masks is the reference for the guard's detectors. It says in patterns
// what they find, and tries them on every stretch of a text.
package masks

import (
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/width"
)

var (
	grouped    = regexp.MustCompile(`^(\d{3,}[ -])*(\d+X?|X)$`)
	cardForm   = regexp.MustCompile(`^(2[2-9]|[3-9]\d)\d{12,17}$`)
	mobileForm = regexp.MustCompile(`^(86|0086)?1[3-9]\d{9}$`)
	idForm     = regexp.MustCompile(`^(1[1-9]|[2-7]\d|8[0-3])\d{4}(18|19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])\d{3}[\dX]$`)
	ungroup    = strings.NewReplacer(" ", "", "-", "").Replace
)

// LuhnDigit returns the digit that completes a card number.
func LuhnDigit(body string) string {
	sum := 0
	for i := range body {
		d := int(body[len(body)-1-i] - '0')
		sum += [2][10]int{{0, 2, 4, 6, 8, 1, 3, 5, 7, 9}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}}[i%2][d]
	}
	return strconv.Itoa((10 - sum%10) % 10)
}

// IDDigit returns the character that completes an ID number.
func IDDigit(body string) string {
	sum := 0
	for i, weight := range []int{7, 9, 10, 5, 8, 4, 2, 1, 6, 3, 7, 9, 10, 5, 8, 4, 2} {
		sum += weight * int(body[i]-'0')
	}
	return string("10X98765432"[sum%11])
}

func isSensitive(n string) bool {
	body, check := n[:len(n)-1], n[len(n)-1:]
	return mobileForm.MatchString(n) || cardForm.MatchString(n) && LuhnDigit(body) == check || idForm.MatchString(n) && IDDigit(body) == check
}

// MarkHidden marks the characters of a text that a mask hides.
func MarkHidden(text []rune, hidden []bool) {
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
