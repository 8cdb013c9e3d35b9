package schema

func (n *node) hasLogic() bool {
	return n.allOf != nil || n.anyOf != nil || n.oneOf != nil || n.not != nil || n.condition != nil
}

// logic applies the subschemas that speak of the same value.
func (c *check) logic(n *node, v value, seen marks) (f failure) {
	if f = c.all(n.allOf, v, seen); f.failed() {
		return f
	}
	if f = c.union(n, kwAnyOf, n.anyOf, v, seen); f.failed() {
		return f
	}
	if f = c.union(n, kwOneOf, n.oneOf, v, seen); f.failed() {
		return f
	}
	if n.not != nil && !c.evaluate(n.not, v, nil).failed() {
		return n.broken(kwNot, v)
	}
	if n.condition == nil {
		return f
	}
	branch := n.then
	if c.try(n.condition, v, seen).failed() {
		branch = n.otherwise
	}
	if branch == nil {
		return f
	}
	return c.evaluate(branch, v, seen)
}

func (c *check) all(nodes []*node, v value, seen marks) (f failure) {
	for i := 0; i < len(nodes) && !f.failed(); i++ {
		f = c.evaluate(nodes[i], v, seen)
	}
	return f
}

// union applies anyOf or oneOf. If the value was meant for one alternative, the failure is that one's.
func (c *check) union(n *node, k keyword, alternatives []*node, v value, seen marks) failure {
	if alternatives == nil {
		return failure{}
	}
	fits := false
	nearest := failure{v, n.id, k, true}
	for _, alternative := range alternatives {
		switch f := c.try(alternative, v, seen); {
		case !f.failed() && k == kwAnyOf && seen == nil:
			return f
		case !f.failed() && k == kwOneOf && fits:
			return n.broken(kwOnlyOneOf, v)
		case !f.failed():
			fits = true
		case f.unmeant:
		case nearest.unmeant:
			nearest = f
		case nearest != f:
			nearest = n.broken(k, v)
		}
	}
	if fits {
		return failure{}
	}
	return nearest
}
