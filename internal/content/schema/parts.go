package schema

import "slices"

// Parts are the nodes that may speak of one value, whichever alternatives it fits.
// Those of a value and of all around it are on one stack, the check's.
type parts []*node

// maxParts bounds that stack, and is above what one value can have.
const maxParts = 2 * maxNodes

func (c *check) rootParts() parts {
	c.parts = c.parts[:0]
	return c.gather(func() { c.addPart(c.nodes[0]) })
}

// partsBelow returns those of the i-th child of v.
func (c *check) partsBelow(rules parts, v value, i int, child value) parts {
	declared := c.kind(v) == object && c.declares(rules, child)
	return c.gather(func() {
		for _, n := range rules {
			switch {
			case c.kind(v) == array:
				c.addPart(n.item(i))
			case declared:
				c.addPart(n.properties[string(c.read(c.scalar(child)))])
			default:
				c.addPart(n.additionalProperties)
				for _, p := range n.patternProperties {
					if c.matches(p.pattern, c.scalar(child)) {
						c.addPart(p.node)
					}
				}
			}
		}
	})
}

func (c *check) declares(rules parts, name value) bool {
	return slices.ContainsFunc(rules, func(n *node) bool {
		return n.properties != nil && n.properties[string(c.read(c.scalar(name)))] != nil
	})
}

// gather pushes the nodes that begin adds, and all that they are made of.
func (c *check) gather(begin func()) parts {
	if c.stamps == nil {
		c.stamps = make([]int, len(c.nodes))
	}
	c.stamp++
	from := len(c.parts)
	begin()
	for i := from; i < len(c.parts); i++ {
		n := c.parts[i]
		c.addPart(n.allOf...)
		c.addPart(n.anyOf...)
		c.addPart(n.oneOf...)
		c.addPart(n.then, n.otherwise)
		for _, dependents := range n.dependentSchemas {
			c.addPart(dependents...)
		}
	}
	return c.parts[from:]
}

func (c *check) addPart(nodes ...*node) {
	for _, n := range nodes {
		if n == nil {
			continue
		} else if c.spend(1); c.stamps[n.id] == c.stamp {
			continue
		} else if len(c.parts) == maxParts {
			stop(errMemory)
		}
		c.parts, c.stamps[n.id] = append(c.parts, n), c.stamp
	}
}
