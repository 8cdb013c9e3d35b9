package call

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Bindings say where a request names customers, accounts and amounts.
type Bindings struct{ Customers, Accounts, Amounts Places }

// Bind adds what the request names in those places to its Operation.
func (c *Call) Bind(b Bindings) (fault *Fault) {
	op := &c.Operation
	for _, kind := range []struct {
		places Places
		found  *[]string
	}{{b.Customers, &op.Customers}, {b.Accounts, &op.Accounts}, {b.Amounts, &op.Amounts}} {
		if len(kind.places) == 0 {
			continue
		}
		number := idNumber
		if kind.found == &op.Amounts {
			number = amountText
		}
		if *kind.found, fault = kind.places.find(c.Admitted, *kind.found, number); fault != nil {
			return fault
		}
	}
	if slices.ContainsFunc(op.Amounts, func(amount string) bool { return !amountText.MatchString(amount) }) {
		return BadRequest("an amount must be a plain decimal such as 1200.50, with no sign, and at most 16 digits before the point and 18 after")
	}
	return nil
}

var (
	// Every parser reads a JSON number of this form as the same ID.
	idNumber   = regexp.MustCompile(`^\d{1,15}$`)
	amountText = regexp.MustCompile(`^(0|[1-9]\d{0,15})(\.\d{1,18})?$`)
)

// Hundredths returns an amount in hundredths, rounded up, and whether the text is an amount.
func Hundredths(amount string) (int64, bool) {
	whole, fraction, _ := strings.Cut(amount, ".")
	fraction += "00"
	n, _ := strconv.ParseInt(whole+fraction[:2], 10, 64)
	if strings.Trim(fraction[2:], "0") != "" {
		n++
	}
	return n, amountText.MatchString(amount)
}
