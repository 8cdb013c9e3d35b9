package schema

import (
	"context"
	"math/big"
)

// A check is the state of holding one text to a schema.
type check struct {
	*Schema
	document
	budget
	subject string

	nesting int
	memo    memo

	// These are used again from value to value, so that memory does not grow with the work.
	marks              marks
	parts              parts
	stamps             []int
	stamp              int
	table              []value
	runes              []rune
	folded             []byte
	quotient, residue  big.Int
	dividend, oneDigit big.Int
}

func (s *Schema) begin(ctx context.Context, subject string, text []byte) *check {
	return &check{Schema: s, subject: subject, budget: budgetFor(ctx, len(text))}
}

func (c *check) run(text []byte, passes ...func(*check) error) (err error) {
	defer recoverStop(&err)
	if c.document, err = index(text); err != nil {
		return &Violation{c.subject, "is " + err.Error()}
	}
	if v := c.vastNumber(); v != none {
		return &Violation{c.place(v), "cannot be compared: " + errVastNumber.Error()}
	}
	if v := c.ambiguousObject(); v != none {
		return &Violation{c.place(v), "has two members of one name"}
	}
	for _, pass := range passes {
		if err := pass(c); err != nil {
			return err
		}
	}
	return nil
}

// ambiguousObject finds one that the text's reader might take otherwise than the check does.
func (c *check) ambiguousObject() value {
	for v := range value(len(c.spans)) {
		if c.kind(v) == object && c.repeats(v) {
			return v
		}
	}
	return none
}

func (c *check) conformity() error {
	if f := c.evaluate(c.nodes[0], top, nil); f.failed() {
		return c.explain(f, true)
	}
	return nil
}
