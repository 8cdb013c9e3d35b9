// Package masks is the reference for the guard's detectors. It says in patterns
// what they find where there is no label, unit or wide gap, and tries them on every stretch of a text.
package masks

import (
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/width"
)

const (
	province = `(1[1-5]|2[1-3]|3[1-7]|4[1-6]|5[0-4]|6[1-5]|71|8[1-3])`
	day      = `(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])`
)

var (
	grouped  = regexp.MustCompile(`^(\d{3,}[ -])*(\d+X?|X)$`)
	cardForm = regexp.MustCompile(`^(` +
		`(220[0-4]|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720|352[89]|35[3-8]\d|5[1-5]\d\d|64[4-9]\d|65\d\d)\d{12}|` +
		`(30[0-5]|3[689]\d)\d{11}|3[47]\d{13}|(60[0-3]|62\d)\d{13,16}|(4\d{3}|5018|5020|5038|6759|676[0-3]|81[0-6]\d|817[01]|955[5-9])(\d{12}|\d{15}))$`)
	mobileForm = regexp.MustCompile(`^(86|0086)?1([38]\d|4[5-9]|[59][0-35-9]|6[125-7]|7[0-8])\d{8}$`)
	idForm     = regexp.MustCompile(`^` + province + `\d{4}(18|19|20)\d\d` + day + `\d{3}[\dX]$`)
	oldIDForm  = regexp.MustCompile(`^` + province + `([0-4]\d|5[0-3]|90)\d{4}` + day + `\d{3}$`)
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

func isUnionPay(n string) bool {
	return strings.HasPrefix(n, "62") && cardForm.MatchString(n) && LuhnDigit(n[:len(n)-1]) == n[len(n)-1:]
}

// isCertain is true of a UnionPay number, and of the ID number of someone born before 2010.
func isCertain(n string) bool {
	return isUnionPay(n) || idForm.MatchString(n) && IDDigit(n[:17]) == n[17:] && n[6:10] < "2010"
}

func isSensitive(n string) bool {
	body, check := n[:len(n)-1], n[len(n)-1:]
	return isUnionPay(n) || idForm.MatchString(n) && IDDigit(body) == check ||
		!strings.HasSuffix(n, "000000") && (mobileForm.MatchString(n) || oldIDForm.MatchString(n) || cardForm.MatchString(n) && LuhnDigit(body) == check)
}

// MarkHidden marks the characters of a text that a mask hides.
func MarkHidden(text []rune, hidden []bool) { mark(text, hidden, isSensitive, 3) }

// MarkCertain marks those that it hides under any label.
func MarkCertain(text []rune, hidden []bool) { mark(text, hidden, isCertain, 3) }

// MarkUnionPay marks those that it hides in UnionPay numbers.
func MarkUnionPay(text []rune, hidden []bool) { mark(text, hidden, isUnionPay, 3) }

// MarkPastSixth marks those that it hides after a number's sixth digit.
func MarkPastSixth(text []rune, hidden []bool) { mark(text, hidden, isSensitive, 6) }

func mark(text []rune, hidden []bool, counts func(string) bool, shown int) {
	narrow := []rune(width.Narrow.String(string(text)))
	isDigit := func(i int) bool { return 0 <= i && i < len(narrow) && '0' <= narrow[i] && narrow[i] <= '9' }
	for from := range narrow {
		for to := from + 1; isDigit(from) && !isDigit(from-1) && to <= min(len(narrow), from+30); to++ {
			stretch := string(narrow[from:to])
			if isDigit(to-1) && isDigit(to) || !grouped.MatchString(stretch) || !counts(ungroup(stretch)) {
				continue
			}
			for i, nth := from, 0; i < to; i++ {
				if isDigit(i) {
					hidden[i] = hidden[i] || nth >= shown && nth < len(ungroup(stretch))-4
					nth++
				}
			}
		}
	}
}
