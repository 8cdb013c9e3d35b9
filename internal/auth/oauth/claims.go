package oauth

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
)

// lastSecond ends the year 9999. A time in milliseconds is beyond it.
const lastSecond = 253402300799

// claims reads decoded JSON. A claim that is missing or null gives the zero
// value. One of the wrong form does too, and leaves a problem.
type claims struct {
	values  map[string]any
	problem string
}

func (c *claims) require(ok bool, name, form string) {
	if !ok {
		c.problem = cmp.Or(c.problem, name+" must be "+form)
	}
}

func (c *claims) find(name string) any {
	for object, rest := c.values, name; ; {
		first, after, nested := strings.Cut(rest, ".")
		if value, present := object[rest]; present || !nested || object[first] == nil {
			return value
		}
		inner, ok := object[first].(map[string]any)
		c.require(ok, first, "an object")
		object, rest = inner, after
	}
}

func (c *claims) text(name string) string {
	value := c.find(name)
	text, ok := plainText(value)
	c.require(ok || value == nil, name, "text without control characters")
	return text
}

// plainText refuses U+FFFD too, which the decoder puts for any bad byte: two subjects could become one.
func plainText(value any) (string, bool) {
	text, ok := value.(string)
	return text, ok && !strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) || r == unicode.ReplacementChar })
}

// list takes a lone text for a list of one.
func (c *claims) list(name string) []string {
	value := c.find(name)
	items, many := value.([]any)
	if !many && value != nil && value != "" {
		items = []any{value}
	}
	var texts []string
	for _, item := range items {
		text, ok := plainText(item)
		c.require(ok && text != "", name, "a list of texts, none empty or with control characters")
		texts = append(texts, text)
	}
	return sortedSet(texts)
}

// words is list for a claim such as scope, whose items spaces may part.
func (c *claims) words(name string) []string {
	return sortedSet(strings.FieldsFunc(strings.Join(c.list(name), " "), func(r rune) bool { return r == ' ' }))
}

func sortedSet(texts []string) []string {
	if len(texts) == 0 {
		return nil
	}
	slices.Sort(texts)
	return slices.Clip(slices.Compact(texts))
}

func (c *claims) time(name string) time.Time {
	value := c.find(name)
	if value == nil {
		return time.Time{}
	}
	seconds, ok := value.(float64)
	c.require(ok && 0 <= seconds && seconds <= lastSecond, name, "a number of seconds since 1970")
	return time.Unix(int64(seconds), 0)
}

func (c *claims) totals(name string) map[string]money.Decimal {
	value := c.find(name)
	if value == nil {
		return nil
	}
	given, ok := value.(map[string]any)
	c.require(ok, name, "an object")
	totals := map[string]money.Decimal{}
	for currency, total := range given {
		text, _ := total.(string)
		totals[currency], ok = money.Parse(text)
		c.require(ok, name, "an object of decimals in quotes")
	}
	return totals
}
