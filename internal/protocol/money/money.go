// Package money counts amounts exactly.
package money

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

const places = 18

var (
	// Form is that of an amount which every parser reads alike.
	Form = regexp.MustCompile(`^(0|[1-9]\d{0,15})(\.\d{1,18})?$`)

	sumForm      = regexp.MustCompile(`^\d+(\.\d{1,18})?$`)
	currencyForm = regexp.MustCompile(`^[A-Za-z]{3}$`)
)

// An Amount is one that a call names, as it was written.
type Amount struct {
	Value    string `json:"value"`
	Currency string `json:"currency,omitempty"`
}

// Currency returns a code of three letters in capitals, and whether the text is one.
func Currency(text string) (string, bool) {
	return strings.ToUpper(text), currencyForm.MatchString(text)
}

// A Decimal has 18 places and any size. It does not change, and its zero value is 0.
type Decimal struct{ units *big.Int }

// Parse reads an amount or a sum of them, and reports whether the text is one.
func Parse(text string) (Decimal, bool) {
	if !sumForm.MatchString(text) {
		return Decimal{}, false
	}
	whole, fraction, _ := strings.Cut(text, ".")
	units, _ := new(big.Int).SetString(whole+fraction+strings.Repeat("0", places-len(fraction)), 10)
	return Decimal{units}, true
}

func (d Decimal) value() *big.Int {
	if d.units == nil {
		return new(big.Int)
	}
	return d.units
}

// Plus returns the sum.
func (d Decimal) Plus(other Decimal) Decimal {
	return Decimal{new(big.Int).Add(d.value(), other.value())}
}

// Minus returns the difference, or 0 if the other is larger.
func (d Decimal) Minus(other Decimal) Decimal {
	if other.Exceeds(d) {
		return Decimal{}
	}
	return Decimal{new(big.Int).Sub(d.value(), other.value())}
}

// Exceeds reports whether it is larger than the other.
func (d Decimal) Exceeds(other Decimal) bool { return d.value().Cmp(other.value()) > 0 }

// IsZero reports whether it is 0.
func (d Decimal) IsZero() bool { return d.value().Sign() == 0 }

// String has no more places than it needs.
func (d Decimal) String() string {
	digits := fmt.Sprintf("%0*d", places+1, d.value())
	point := len(digits) - places
	return strings.TrimSuffix(strings.TrimRight(digits[:point]+"."+digits[point:], "0"), ".")
}

// MarshalText implements encoding.TextMarshaler.
func (d Decimal) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Decimal) UnmarshalText(text []byte) error {
	var ok bool
	if *d, ok = Parse(string(text)); !ok {
		return fmt.Errorf("it is not a decimal of at most %d places", places)
	}
	return nil
}
