package schema

import (
	"fmt"
	"slices"
	"unicode"
	"unicode/utf8"
)

// letterCase refuses a member that escapes a property's rules by its letter case alone,
// since some servers would take it for that property.
func (c *check) letterCase() error {
	if in, property := c.misspelt(top, c.rootParts()); in != none {
		return &Violation{c.place(in), fmt.Sprintf("has a member that differs only in letter case from the schema's %q", property)}
	}
	return nil
}

func (c *check) misspelt(v value, rules parts) (in value, property string) {
	if len(rules) == 0 {
		return none, ""
	}
	held := len(c.parts)
	for i, child := range c.children(v) {
		c.spend(len(rules))
		inner := child
		if c.kind(v) == object {
			if inner++; !c.declares(rules, child) {
				if property, found := c.inOtherCase(rules, c.scalar(child)); found {
					return v, property
				}
			}
		}
		if c.isContainer(inner) {
			if in, property = c.misspelt(inner, c.partsBelow(rules, v, i, child)); in != none {
				return in, property
			}
			c.parts = c.parts[:held]
		}
	}
	return none, ""
}

func (c *check) inOtherCase(rules parts, name []byte) (property string, found bool) {
	if !slices.ContainsFunc(rules, func(n *node) bool { return n.byFold != nil }) {
		return "", false
	}
	c.spend(len(name) / 2)
	c.folded = appendFold(slices.Grow(c.folded[:0], len(name)), name)
	for _, n := range rules {
		if property, found = n.byFold[string(c.read(c.folded))]; found {
			break
		}
	}
	return property, found
}

// appendFold appends a form that is the same for names that strings.EqualFold takes as equal.
func appendFold(to, name []byte) []byte {
	for len(name) > 0 {
		r, size := utf8.DecodeRune(name)
		least := r
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			least = min(least, other)
		}
		to, name = utf8.AppendRune(to, least), name[size:]
	}
	return to
}
