package mcp

import (
	"encoding/json"
	"errors"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// A List describes the result of a method that lists things.
type List struct {
	feature, member string
	// Key is the member that names an item.
	Key string
	// UsedBy is the method with which an item is used.
	UsedBy string
}

// Lists has them by method.
var Lists = map[string]List{
	ListTools:        {"tools", "tools", "name", CallTool},
	ListPrompts:      {"prompts", "prompts", "name", GetPrompt},
	"resources/list": {"resources", "resources", "uri", ReadResource},
	ListTemplates:    {"resources", "resourceTemplates", "uriTemplate", ReadResource},
}

// In returns the raw list in a result.
func (l List) In(result []byte) []byte { return jsonscan.Get(result, l.member) }

// Disclaimed reports whether the result of Discover says that the server has no such list.
func (l List) Disclaimed(discovery []byte) bool {
	return discovery != nil && jsonscan.Get(discovery, "capabilities", l.feature) == nil
}

// An Item is one thing in a list.
type Item struct {
	Name       string
	Definition json.RawMessage
}

// Items returns those in a result.
func (l List) Items(result []byte) ([]Item, error) {
	var definitions []json.RawMessage
	list, err := jsonscan.Pick(result, l.member)
	if err != nil || list[0] != nil && json.Unmarshal(list[0], &definitions) != nil {
		return nil, errors.New("the result does not hold one list of " + l.member)
	}
	items := make([]Item, len(definitions))
	for i, definition := range definitions {
		if items[i].Name, err = jsonscan.PickText(definition, l.Key); err != nil {
			return nil, err
		}
		items[i].Definition = definition
	}
	return items, nil
}

// Private returns a response with one caller's items, and the rest of a result, such as its paging.
func (l List) Private(id []byte, items []Item, result []byte) []byte {
	members, definitions := call.Object{}, make([]json.RawMessage, len(items))
	for name, value := range jsonscan.Members(result) {
		members[string(name)] = json.RawMessage(value)
	}
	for i, item := range items {
		definitions[i] = item.Definition
	}
	members[l.member], members["cacheScope"] = definitions, "private"
	return respond(id, members)
}

// Names returns those of the items, in order.
func Names(items []Item) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = item.Name
	}
	return names
}
