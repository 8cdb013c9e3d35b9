package schema

import (
	"bytes"
	"cmp"
	"fmt"
	"math/big"
)

// Numbers are compared exactly, so their length and exponent bound the work.
const (
	maxNumber         = 400
	maxExponentDigits = 3
)

var errVastNumber = fmt.Errorf("a number has over %d characters, or over %d digits in its exponent", maxNumber, maxExponentDigits)

func (d *document) vastNumber() value {
	for v := range value(len(d.spans)) {
		if d.kind(v) != number {
			continue
		}
		text := d.scalar(v)
		if _, exponent := cutExponent(text); len(text) > maxNumber || len(bytes.TrimLeft(exponent, "+-0")) > maxExponentDigits {
			return v
		}
	}
	return none
}

func cutExponent(text []byte) (mantissa, exponent []byte) {
	for i, c := range text {
		if c == 'e' || c == 'E' {
			return text[:i], text[i+1:]
		}
	}
	return text, nil
}

// A decimal is sign × 0.digits × 10^exponent, read in place. Equal numbers have the same three.
type decimal struct {
	sign, exponent int
	// The digits lie on both sides of the text's point, and neither begin nor end with 0.
	whole, fraction []byte
}

func readDecimal(text []byte) decimal {
	d := decimal{sign: 1}
	if text[0] == '-' {
		d.sign, text = -1, text[1:]
	}
	mantissa, exponent := cutExponent(text)
	for _, digit := range bytes.TrimLeft(exponent, "+-") {
		d.exponent = d.exponent*10 + int(digit-'0')
	}
	if len(exponent) > 0 && exponent[0] == '-' {
		d.exponent = -d.exponent
	}
	whole, fraction, _ := bytes.Cut(mantissa, []byte("."))
	d.whole, d.fraction = bytes.TrimLeft(whole, "0"), fraction
	if len(d.whole) == 0 {
		d.fraction = bytes.TrimLeft(fraction, "0")
	}
	d.exponent += len(d.whole) - (len(fraction) - len(d.fraction))
	if d.fraction = bytes.TrimRight(d.fraction, "0"); len(d.fraction) == 0 {
		d.whole = bytes.TrimRight(d.whole, "0")
	}
	if d.digits() == 0 {
		return decimal{}
	}
	return d
}

func (d *decimal) digits() int { return len(d.whole) + len(d.fraction) }

// digit is 0 past the last.
func (d *decimal) digit(i int) byte {
	if i < len(d.whole) {
		return d.whole[i] - '0'
	} else if i < d.digits() {
		return d.fraction[i-len(d.whole)] - '0'
	}
	return 0
}

// scale is the power of ten of the last digit.
func (d *decimal) scale() int { return d.exponent - d.digits() }

func (d *decimal) compare(other *decimal) int {
	if d.sign != other.sign {
		return cmp.Compare(d.sign, other.sign)
	}
	order := cmp.Compare(d.exponent, other.exponent)
	for i := 0; order == 0 && i < max(d.digits(), other.digits()); i++ {
		order = cmp.Compare(d.digit(i), other.digit(i))
	}
	return order * d.sign
}

func (d *document) decimal(b *budget, v value) decimal {
	text := d.scalar(v)
	b.spend(1 + len(text)/4)
	return readDecimal(text)
}

// A figure is a number that a schema states.
type figure struct {
	decimal
	text        string
	significand big.Int
}

func figureOf(r *big.Rat) *figure {
	if r == nil {
		return nil
	}
	places, _ := r.FloatPrec() // it was written as a decimal
	f := &figure{text: r.FloatString(places)}
	f.decimal = readDecimal([]byte(f.text))
	f.significand.SetString("0"+string(f.whole)+string(f.fraction), 10)
	return f
}

var ten = big.NewInt(10)

// isMultiple divides digit by digit, which allocates nothing for each number.
func (c *check) isMultiple(d *decimal, of *figure) bool {
	zeros := d.scale() - of.scale()
	if d.sign == 0 || zeros < 0 {
		return d.sign == 0
	}
	// Each zero brings a 2 and a 5, and the divisor has fewer of those than it has bits.
	digits := d.digits() + min(zeros, of.significand.BitLen()-1)
	c.spend(digits * (1 + len(of.significand.Bits())))
	c.residue.SetUint64(0)
	for i := range digits {
		c.dividend.Mul(&c.residue, ten).Add(&c.dividend, c.oneDigit.SetUint64(uint64(d.digit(i))))
		c.quotient.QuoRem(&c.dividend, &of.significand, &c.residue)
	}
	return c.residue.Sign() == 0
}
