// Package catalogue is the bank's own word on an MCP server's tools: what each
// may do, whom it is for, and the definition under which it was approved.
// Prompts and resource templates have pins too.
package catalogue

import (
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

// An Entry classes some tools alike.
type Entry struct {
	Tools []string
	call.Class
	Audience Audience
	// LongRunning tools answer with a task, so a client must opt in to one.
	LongRunning bool
	Bind        call.Bindings
}

// The attributes that an Audience can ask for, the most telling first.
const (
	Branch = iota
	Role
	DataScope
	UserType
	Channel
	attributes
)

// An Audience has the values that each attribute may take. With none, any will do.
type Audience [attributes][]string

func attributesOf(c *identity.Caller) Audience {
	return Audience{Branch: {c.Branch}, Role: c.Roles, DataScope: {c.DataScope}, UserType: {c.UserType}, Channel: {c.Channel}}
}

// Includes reports whether the caller has a listed value of every attribute that has a list.
func (a *Audience) Includes(c *identity.Caller) bool {
	for attribute, held := range attributesOf(c) {
		isListed := func(value string) bool { return slices.Contains(a[attribute], value) }
		if len(a[attribute]) > 0 && !slices.ContainsFunc(held, isListed) {
			return false
		}
	}
	return true
}

// Classes are one route's entries. They do not change.
type Classes struct {
	version string
	byTool  map[string]*Entry
	// Each entry is filed under the values of its most telling attribute, or is open to all.
	filed [attributes]map[string][]*Entry
	open  []*Entry
}

// NewClasses indexes entries, no two of which name one tool.
func NewClasses(version string, entries []*Entry) *Classes {
	c := &Classes{version: version, byTool: map[string]*Entry{}}
	for attribute := range c.filed {
		c.filed[attribute] = map[string][]*Entry{}
	}
	for _, e := range entries {
		for _, name := range e.Tools {
			c.byTool[name] = e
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
func (c *Classes) Entry(tool string) *Entry { return c.byTool[tool] }

// Narrow returns the tools that are meant for a caller, in order. It looks at no other branch's or role's.
func (c *Classes) Narrow(caller *identity.Caller) (tools []string) {
	take := func(entries []*Entry) {
		for _, e := range entries {
			if e.Audience.Includes(caller) {
				tools = append(tools, e.Tools...)
			}
		}
	}
	take(c.open)
	for attribute, held := range attributesOf(caller) {
		for _, value := range held {
			take(c.filed[attribute][value])
		}
	}
	slices.Sort(tools)
	return slices.Compact(tools)
}
