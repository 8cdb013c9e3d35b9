package call

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
)

// MaxValues is the most customers, accounts or amounts that a request may name.
const MaxValues = 5000

// CodeUnnamed is that of a request which leaves out what is bound.
const CodeUnnamed = "unnamed"

// Bindings say where a request names customers, accounts and amounts.
type Bindings struct {
	Customers, Accounts, Amounts Places
	// Currencies name that of the amounts. Currency is theirs where none does.
	Currencies Places
	Currency   string
	// Optional are the places that may be left out.
	Optional Places
	// Shared says that the places serve many tools or messages, so that each request has only some.
	Shared bool
	// Elicited are the fields that only the answers to MCP elicitations have.
	Elicited struct{ Customers, Accounts, Amounts Places }
}

// Places returns all that are in the request itself.
func (b Bindings) Places() Places {
	return slices.Concat(b.Customers, b.Accounts, b.Amounts, b.Currencies)
}

// CountsAmounts reports whether any are bound.
func (b Bindings) CountsAmounts() bool { return len(b.Amounts)+len(b.Elicited.Amounts) > 0 }

// Omissions are optional places that a request left out, or nil.
type Omissions struct{ Customer, Account Place }

// A source is a place in the request, or a field of its answers.
type source struct {
	name     string
	elicited bool
}

// Sums adds up the amounts in the request itself, and those in its answers to elicitations. Equal ones count each time.
func (op *Operation) Sums() (own, elicited money.Decimal) {
	for source, sum := range op.sums {
		if source.elicited {
			elicited = elicited.Plus(sum)
		} else {
			own = own.Plus(sum)
		}
	}
	return own, elicited
}

// Every parser reads a JSON number of this form as the same ID.
var idNumber = regexp.MustCompile(`^\d{1,15}$`)

var (
	errTooManyValues = fmt.Errorf("a request may name at most %d customers, accounts or amounts", MaxValues)
	errNoAmount      = errors.New("an amount must be a plain decimal such as 1200.50, with no sign, and at most 16 digits before the point and 18 after")
)

// Bind adds what the request names in those places to its Operation. It takes linear time, and keeps no more than it may find.
func (c *Call) Bind(b Bindings) *Fault {
	places := b.Places()
	if len(places)+len(b.Elicited.Customers)+len(b.Elicited.Accounts)+len(b.Elicited.Amounts) > 0 || b.Currency != "" {
		c.bound = append(slices.Clip(c.bound), b)
	}
	if c.outline {
		return nil
	} else if fault := c.checkReadable(places); fault != nil {
		return fault
	}
	op, r := &c.Operation, binder{c, b}
	if fault := r.ids(b.Customers, b.Elicited.Customers, &op.Customers, &op.Omits.Customer); fault != nil {
		return fault
	}
	if fault := r.ids(b.Accounts, b.Elicited.Accounts, &op.Accounts, &op.Omits.Account); fault != nil {
		return fault
	}
	if fault := r.amounts(); fault != nil {
		return fault
	}
	return r.currency()
}

func (c *Call) checkReadable(places Places) *Fault {
	switch {
	case len(c.Body) == 0:
	case slices.ContainsFunc(places, Place.inQuery) && isForm(c.Header["content-type"]):
		return Faultf(http.StatusUnsupportedMediaType, "bad_content_type", "this route is decided on its query, so the body may not be a form")
	case slices.ContainsFunc(places, func(p Place) bool { return !p.inQuery() }):
		return Request{Header: c.Header, Body: c.Body}.CheckJSON()
	}
	return nil
}

type binder struct {
	*Call
	Bindings
}

// each searches the places, and the answers for those and for more fields. It returns a place that has a gap, if one does.
func (r binder) each(places, more Places, number *regexp.Regexp, take func(source, string) error) (omitted Place, _ *Fault) {
	for _, p := range places {
		from := source{name: p.String()}
		s := search{number: number, take: func(value string) error { return take(from, value) }}
		if err := r.look(&s, p); err != nil {
			return nil, BadRequest("%v: %v", p, err)
		} else if s.gap && !r.Shared && !r.Optional.Has(p) {
			return nil, Unnamed(p, "it says what the call is about")
		} else if s.gap && (!r.Shared || s.count > 0 && r.Operation.Tool != "") { // a tool that has the place, in some items
			omitted = p
		}
	}
	return omitted, r.eachAnswer(slices.Concat(places, more), number, take)
}

func (r binder) look(s *search, p Place) error {
	if p.inQuery() {
		return s.query(r.Target, p[0][1:])
	}
	return s.json(bytes.TrimSpace(r.Body), p)
}

func (r binder) eachAnswer(places Places, number *regexp.Regexp, take func(source, string) error) *Fault {
	for i, p := range places {
		from := source{p[len(p)-1], true}
		if slices.ContainsFunc(places[:i], func(earlier Place) bool { return earlier[len(earlier)-1] == from.name }) {
			continue
		}
		s := search{number: number, take: func(value string) error { return take(from, value) }}
		if err := s.answers(r.Operation.Answers, p); err != nil {
			return BadRequest("%s in inputResponses: %v", from.name, err)
		}
	}
	return nil
}

// Unnamed refuses a request that has nothing in a place.
func Unnamed(p Place, because string) *Fault {
	return Faultf(http.StatusBadRequest, CodeUnnamed, "%v may not be left out, null or empty, since %s", p, because)
}

func (r binder) ids(places, more Places, into *[]string, omits *Place) *Fault {
	if len(places)+len(more) == 0 {
		return nil
	}
	found := map[string]bool{}
	for _, id := range *into {
		found[id] = true
	}
	omitted, fault := r.each(places, more, idNumber, func(_ source, id string) error {
		if found[id] = true; len(found) > MaxValues {
			return errTooManyValues
		}
		return nil
	})
	if fault != nil {
		return fault
	}
	if *into = slices.Sorted(maps.Keys(found)); omitted != nil {
		*omits = omitted
	}
	return nil
}

// amounts keeps a sum for each source, so that one which a route and its tool both bind counts once.
func (r binder) amounts() *Fault {
	if !r.CountsAmounts() {
		return nil
	}
	op, sums := &r.Operation, map[source]money.Decimal{}
	var found []string
	_, fault := r.each(r.Amounts, r.Elicited.Amounts, money.Form, func(from source, text string) error {
		if found = append(found, text); len(found) > MaxValues {
			return errTooManyValues
		} else if !money.Form.MatchString(text) {
			return errNoAmount
		}
		amount, _ := money.Parse(text)
		sums[from] = sums[from].Plus(amount)
		return nil
	})
	if fault != nil {
		return fault
	}
	maps.Copy(sums, op.sums)
	op.Amounts, op.sums = slices.Compact(slices.Sorted(slices.Values(append(found, op.Amounts...)))), sums
	return nil
}

// currency finds the one that all of a call's amounts are in.
func (r binder) currency() *Fault {
	op := &r.Operation
	take := func(_ source, text string) error {
		code, ok := money.Currency(text)
		if op.Currency = cmp.Or(op.Currency, code); !ok || op.Currency != code {
			return errors.New("a call's amounts must be in one currency, named by three letters such as CNY")
		}
		return nil
	}
	var omitted Place
	for _, p := range r.Currencies {
		s := search{number: idNumber, take: func(text string) error { return take(source{}, text) }}
		if err := r.look(&s, p); err != nil {
			return BadRequest("%v: %v", p, err)
		} else if s.lastGap || s.gap && !r.Shared {
			omitted = p
		}
	}
	switch fault := r.eachAnswer(r.Currencies, idNumber, take); {
	case fault != nil, len(op.Amounts) == 0:
		return fault
	case r.Currency == "" && omitted != nil:
		return Unnamed(omitted, "the call names an amount")
	case r.Currency != "" && (omitted != nil || len(r.Currencies) == 0 || op.Currency == ""):
		if err := take(source{}, r.Currency); err != nil {
			return BadRequest("%v, and where none is named they are in %s", err, r.Currency)
		}
	}
	return nil
}

// Hundredths returns an amount in hundredths, rounded up, and whether the text is an amount.
func Hundredths(amount string) (int64, bool) {
	whole, fraction, _ := strings.Cut(amount, ".")
	fraction += "00"
	n, _ := strconv.ParseInt(whole+fraction[:2], 10, 64)
	if strings.Trim(fraction[2:], "0") != "" {
		n++
	}
	return n, money.Form.MatchString(amount)
}
