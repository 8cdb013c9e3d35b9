package schema

func (c *check) object(n *node, v value, seen marks) (f failure) {
	if f = c.tags(n, v); f.failed() {
		return f
	}
	if n.propertyCount != unbounded {
		if f = n.within(n.propertyCount, c.count(&c.budget, v), kwMinProperties, kwMaxProperties, v); f.failed() {
			return f
		}
	}
	if !c.hasAll(v, n.required) {
		return n.broken(kwRequired, v)
	}
	if n.properties == nil && n.patternProperties == nil && n.additionalProperties == nil && n.propertyNames == nil && n.dependentRequired == nil {
		return f
	}
	for i, name := range c.children(v) {
		text := c.read(c.scalar(name))
		if !c.hasAll(v, n.dependentRequired[string(text)]) {
			return n.broken(kwDependentRequired, v)
		}
		if f = c.all(n.dependentSchemas[string(text)], v, seen); f.failed() {
			return f
		}
		if f = c.descend(n.propertyNames, name); f.failed() {
			return f
		}
		if f = c.property(n, v, i, name, seen); f.failed() {
			return f
		}
	}
	return f
}

// tags go first, so that a union's other alternatives cost little and are not blamed.
func (c *check) tags(n *node, v value) (f failure) {
	if !n.tagged {
		return f
	}
	for _, name := range c.children(v) {
		if tag := n.properties[string(c.read(c.scalar(name)))]; tag.isTag() {
			if f = c.identity(tag, name+1); f.failed() {
				break
			}
		}
	}
	return f
}

// hasAll can count, since no object has a name twice.
func (c *check) hasAll(v value, required names) bool {
	lacking := len(required)
	for _, name := range c.children(v) {
		if lacking == 0 {
			break
		} else if required[string(c.read(c.scalar(name)))] {
			lacking--
		}
	}
	return lacking == 0
}

// property holds the i-th member of v to the rules for its name.
func (c *check) property(n *node, v value, i int, name value, seen marks) failure {
	declared := n.properties[string(c.scalar(name))]
	f, evaluated := c.descend(declared, name+1), declared != nil
	for _, p := range n.patternProperties {
		if !f.failed() && c.matches(p.pattern, c.scalar(name)) {
			f, evaluated = c.descend(p.node, name+1), true
		}
	}
	if !evaluated && n.additionalProperties != nil {
		if n.additionalProperties.never {
			return n.broken(kwAdditionalProperties, v)
		}
		f, evaluated = c.descend(n.additionalProperties, name+1), true
	}
	if evaluated {
		seen.set(i)
	}
	return f
}

func (c *check) array(n *node, v value, seen marks) (f failure) {
	if n.itemCount != unbounded {
		if f = n.within(n.itemCount, c.count(&c.budget, v), kwMinItems, kwMaxItems, v); f.failed() {
			return f
		}
	}
	for i, item := range c.children(v) {
		rules := n.item(i)
		if rules == nil {
			break
		} else if f = c.descend(rules, item); f.failed() {
			return f
		}
		seen.set(i)
	}
	if n.uniqueItems && c.repeats(v) {
		return n.broken(kwUniqueItems, v)
	}
	if n.contains == nil {
		return f
	}
	found := 0
	for i, item := range c.children(v) {
		if !c.descend(n.contains, item).failed() {
			if found++; n.containsEvaluates {
				seen.set(i)
			}
		}
	}
	return n.within(n.containsCount, found, kwContains, kwMaxContains, v)
}

func (n *node) item(i int) *node {
	if i < len(n.prefixItems) {
		return n.prefixItems[i]
	}
	return n.items
}
