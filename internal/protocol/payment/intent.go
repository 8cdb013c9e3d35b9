// Package payment is what is signed on a payment's way from a draft to the bank's core. Section 11 of docs/reference/profile.md is the specification.
package payment

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bojanz/currency"
	"github.com/emmansun/gmsm/sm3"
	"golang.org/x/text/unicode/bidi"

	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
)

const domainIntent = "BANK-INTENT-v1\n"

// An Order is what an agent says of a payment.
type Order struct {
	PayerAccount string `json:"payer_account"`
	PayeeAccount string `json:"payee_account"`
	PayeeName    string `json:"payee_name"`
	Amount       string `json:"amount"`
	Currency     string `json:"currency"`
	Purpose      string `json:"purpose"`
}

// An Intent is one version of a draft: all that people approve.
type Intent struct {
	Order
	DraftID   string `json:"draft_id"`
	Version   int    `json:"version"`
	Company   string `json:"company"`
	ExpiresAt Time   `json:"expires_at"`
}

// Digest is in hex.
func (i Intent) Digest() string {
	sum := sm3.Sum(message(domainIntent, i))
	return hex.EncodeToString(sum[:])
}

// A FieldError names what is wrong, and quotes nothing.
type FieldError struct{ Field, Problem string }

func (e *FieldError) Error() string { return e.Field + " " + e.Problem }

var accountForm = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9 _./-]{0,62}[A-Za-z0-9])?$`)

// Check returns a *FieldError, or nil.
func (o Order) Check() error {
	const notAnAccount = "must be 1 to 64 ASCII letters and digits, which spaces or any of - _ . / may part"
	digits, known := currency.GetDigits(o.Currency)
	amount, _ := money.Parse(o.Amount)
	_, fraction, _ := strings.Cut(o.Amount, ".")
	switch {
	case !accountForm.MatchString(o.PayerAccount):
		return &FieldError{"payer_account", notAnAccount}
	case !accountForm.MatchString(o.PayeeAccount):
		return &FieldError{"payee_account", notAnAccount}
	case !known:
		return &FieldError{"currency", "must be a code of ISO 4217 in capitals, such as CNY"}
	case !money.Form.MatchString(o.Amount) || amount.IsZero():
		return &FieldError{"amount", `must be a decimal above zero, such as "1200.50", with no sign, exponent, comma or leading zero, and at most 16 digits before its point`}
	case len(fraction) > int(digits):
		return &FieldError{"amount", fmt.Sprintf("may have at most %d digits after its point in %s", digits, o.Currency)}
	}
	if err := checkText("payee_name", o.PayeeName, 140); err != nil {
		return err
	}
	return checkText("purpose", o.Purpose, 500)
}

// unreadable are the characters that show nothing, or change how others are shown.
var unreadable = []*unicode.RangeTable{unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp, unicode.Other_Default_Ignorable_Code_Point, unicode.Noncharacter_Code_Point, unicode.Variation_Selector}

const blankBraille = '\u2800'

// gap could push the rest onto a line of its own, where it might pass for a label.
var gap = regexp.MustCompile(`\pZ{3}`)

// twoNumbers change places after a letter that is written from right to left, and some of those look like a dash.
var twoNumbers = regexp.MustCompile(`\p{Nd}\P{Nd}+\p{Nd}`)

func checkText(field, text string, most int) error {
	if strings.TrimSpace(text) == "" || utf8.RuneCountInString(text) > most {
		return &FieldError{field, fmt.Sprintf("must have 1 to %d characters", most)}
	} else if gap.MatchString(text) {
		return &FieldError{field, "may not have three spaces in a row"}
	}
	ordered := twoNumbers.MatchString(text)
	for _, r := range text {
		direction, _ := bidi.LookupRune(r)
		turns := slices.Contains([]bidi.Class{bidi.R, bidi.AL, bidi.AN}, direction.Class()) && (ordered || !unicode.IsLetter(r))
		if r == utf8.RuneError || r == blankBraille || turns || unicode.IsOneOf(unreadable, r) {
			return &FieldError{field, fmt.Sprintf("has U+%04X, which is broken, invisible, a control, or changes the direction of writing", r)}
		}
	}
	return nil
}
