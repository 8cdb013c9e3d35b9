package schema

import "unicode/utf8"

// A failure is a rule that a value breaks. The zero value is none.
type failure struct {
	at      value
	node    uint16
	keyword keyword
	// unmeant says that the value has another type or tag altogether, so in a union it is no near miss.
	unmeant bool
}

func (f failure) failed() bool { return f.keyword != 0 }

func (n *node) broken(k keyword, at value) failure {
	return failure{at, n.id, k, k == kwFalse || k == kwType || k == kwConst || k == kwEnum}
}

// evaluate applies a node to a value. Unless seen is nil, it marks there the children that it evaluates.
func (c *check) evaluate(n *node, v value, seen marks) failure {
	c.spend(1)
	if f, known := c.memo.recall(n, v); known && (seen == nil || f.failed()) { // the memo has no marks
		return f
	}
	if c.nesting++; c.nesting > maxNesting {
		stop(errNesting)
	}
	before := c.spent
	f := c.identity(n, v)
	if !f.failed() {
		f = c.content(n, v, seen)
	}
	if c.nesting--; c.shared && c.spent-before > worthKeeping {
		c.memo.keep(n, v, f, len(c.text))
	}
	return f
}

// descend applies a node, if there is one, to an item or a member.
func (c *check) descend(n *node, child value) (f failure) {
	if n != nil {
		f = c.evaluate(n, child, nil)
		f.unmeant = false
	}
	return f
}

func (c *check) identity(n *node, v value) failure {
	switch {
	case n.never:
		return n.broken(kwFalse, v)
	case n.kinds != 0 && n.kinds&c.kind(v) == 0 && (n.kinds&integer == 0 || !c.isInteger(v)):
		return n.broken(kwType, v)
	case n.constant != nil && !c.isAmong(v, n.constant):
		return n.broken(kwConst, v)
	case n.enum != nil && !c.isAmong(v, n.enum):
		return n.broken(kwEnum, v)
	}
	return failure{}
}

func (c *check) isInteger(v value) bool {
	if c.kind(v) != number {
		return false
	}
	d := c.decimal(&c.budget, v)
	return d.scale() >= 0
}

func (c *check) content(n *node, v value, seen marks) failure {
	switch kind := c.kind(v); {
	case kind == object && n.unevaluatedProperties != nil:
		return c.closed(n, n.unevaluatedProperties, v, seen)
	case kind == array && n.unevaluatedItems != nil:
		return c.closed(n, n.unevaluatedItems, v, seen)
	}
	return c.open(n, v, seen)
}

// open applies all but the unevaluated keywords.
func (c *check) open(n *node, v value, seen marks) (f failure) {
	switch c.kind(v) {
	case object:
		f = c.object(n, v, seen)
	case array:
		f = c.array(n, v, seen)
	case str:
		f = c.string(n, v)
	case number:
		f = c.number(n, v)
	}
	if f.failed() || !n.hasLogic() {
		return f
	}
	return c.logic(n, v, seen)
}

func (c *check) string(n *node, v value) failure {
	if n.length != unbounded {
		length := 0
		for text := c.read(c.scalar(v)); len(text) > 0; length++ { // utf8.RuneCount would copy it
			_, size := utf8.DecodeRune(text)
			text = text[size:]
		}
		if f := n.within(n.length, length, kwMinLength, kwMaxLength, v); f.failed() {
			return f
		}
	}
	if n.pattern != nil && !c.matches(n.pattern, c.scalar(v)) {
		return n.broken(kwPattern, v)
	}
	return failure{}
}

func (n *node) within(b bounds, count int, least, most keyword, v value) failure {
	if count < b.least {
		return n.broken(least, v)
	} else if count > b.most {
		return n.broken(most, v)
	}
	return failure{}
}

func (c *check) number(n *node, v value) failure {
	if n.minimum == nil && n.maximum == nil && n.exclusiveMinimum == nil && n.exclusiveMaximum == nil && n.multipleOf == nil {
		return failure{}
	}
	switch d := c.decimal(&c.budget, v); {
	case n.minimum != nil && d.compare(&n.minimum.decimal) < 0:
		return n.broken(kwMinimum, v)
	case n.maximum != nil && d.compare(&n.maximum.decimal) > 0:
		return n.broken(kwMaximum, v)
	case n.exclusiveMinimum != nil && d.compare(&n.exclusiveMinimum.decimal) <= 0:
		return n.broken(kwExclusiveMinimum, v)
	case n.exclusiveMaximum != nil && d.compare(&n.exclusiveMaximum.decimal) >= 0:
		return n.broken(kwExclusiveMaximum, v)
	case n.multipleOf != nil && !c.isMultiple(&d, n.multipleOf):
		return n.broken(kwMultipleOf, v)
	}
	return failure{}
}
