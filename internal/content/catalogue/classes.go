// Package catalogue is the bank's own word on an MCP server's tools: what each
// may do, whom it is for, and the definition under which it was approved.
// Prompts and resource templates have pins too.
package catalogue

import (
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

// An Entry classes some tools alike.
type Entry struct {
	// Tools are exact names, and patterns.
	Tools []string
	call.Class
	Audience Audience
	// LongRunning tools answer with a task, so a client must opt in to one.
	LongRunning bool
	Bind        call.Bindings
	// AlwaysListed tools are in the list of a route with search.
	AlwaysListed bool
}

// Classes are one route's entries. They do not change.
type Classes struct {
	// Hints are filed under the names and patterns of the entries that give any.
	Hints map[string]*settings.Hints

	version  string
	byTool   map[string]*Entry
	patterns patterns
	// Each entry is filed under the values of its most telling attribute, or is open to all.
	filed [attributes]map[string][]*Entry
	open  []*Entry

	rosters rosters
}

// NewClasses indexes entries, no two of which have the same name or pattern.
func NewClasses(version string, entries []*Entry) *Classes {
	c := &Classes{version: version, byTool: map[string]*Entry{}}
	for attribute := range c.filed {
		c.filed[attribute] = map[string][]*Entry{}
	}
	for _, e := range entries {
		for _, name := range e.Tools {
			if call.IsPattern(name) {
				c.patterns.add(name, e)
			} else {
				c.byTool[name] = e
			}
		}
		if e.Impact != call.Binding {
			c.file(e)
		}
	}
	return c
}

func (c *Classes) file(e *Entry) {
	attribute := slices.IndexFunc(e.Audience[:], func(values []string) bool { return len(values) > 0 })
	if attribute < 0 {
		c.open = append(c.open, e)
		return
	}
	for _, value := range e.Audience[attribute] {
		c.filed[attribute][value] = append(c.filed[attribute][value], e)
	}
}

// Entry returns nil for a tool that is not listed.
func (c *Classes) Entry(tool string) *Entry {
	if e := c.byTool[tool]; e != nil {
		return e
	}
	return c.patterns.find(tool).entry
}

// HintsOf returns what the tool's entry gives a search to go by.
func (c *Classes) HintsOf(tool string) settings.Hints {
	if c.byTool[tool] == nil {
		tool = c.patterns.find(tool).text
	}
	if hints := c.Hints[tool]; hints != nil {
		return *hints
	}
	return settings.Hints{}
}

// meantFor returns a caller's entries, some perhaps twice. It looks at no other branch's or role's.
func (c *Classes) meantFor(caller *identity.Caller) []*Entry {
	entries := slices.Clone(c.open)
	for attribute := range attributes {
		attribute.heldBy(caller, func(value string) bool {
			entries = append(entries, c.filed[attribute][value]...)
			return false
		})
	}
	return slices.DeleteFunc(entries, func(e *Entry) bool { return !e.Audience.Includes(caller) })
}
