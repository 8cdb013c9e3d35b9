package schema

// Marks have a bit for each child of a value that some subschema has evaluated.
// They are nil unless unevaluatedProperties or unevaluatedItems will ask.
type marks []uint64

func (m marks) set(i int) {
	if m != nil {
		m[i/64] |= 1 << (i % 64)
	}
}

func (m marks) has(i int) bool { return m[i/64]&(1<<(i%64)) != 0 }

// pushMarks takes from a stack of half the text's size, and a word for each level of nesting.
func (c *check) pushMarks(words int) marks {
	if c.marks == nil {
		c.marks = make(marks, 0, len(c.text)/16+min(maxNesting, len(c.nodes)*len(c.spans)))
	}
	from := len(c.marks)
	if from+words > cap(c.marks) {
		stop(errMemory)
	}
	c.spend(1 + words/8)
	c.marks = c.marks[:from+words]
	clear(c.marks[from:])
	return c.marks[from:]
}

func (c *check) popMarks(m marks) { c.marks = c.marks[:len(c.marks)-len(m)] }

// closed applies a node, and then rest to the children that it left unevaluated.
func (c *check) closed(n, rest *node, v value, seen marks) failure {
	own := c.pushMarks(c.count(&c.budget, v)/64 + 1)
	defer c.popMarks(own)
	if f := c.open(n, v, own); f.failed() {
		return f
	}
	for i, child := range c.children(v) {
		if c.kind(v) == object {
			child++
		}
		if !own.has(i) {
			if f := c.descend(rest, child); f.failed() {
				return f
			}
		}
		seen.set(i)
	}
	return failure{}
}

// try applies a node that may fail without failing its parent, and then marks nothing.
func (c *check) try(n *node, v value, seen marks) failure {
	if seen == nil {
		return c.evaluate(n, v, nil)
	}
	own := c.pushMarks(len(seen))
	defer c.popMarks(own)
	f := c.evaluate(n, v, own)
	for i := 0; i < len(own) && !f.failed(); i++ {
		seen[i] |= own[i]
	}
	return f
}
