package cards

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
)

// Diff returns a line for each value that only one card has: "-" for the pinned, and "+" for the offered.
func Diff(pinned, offered a2a.Card) (lines []string) {
	before, after := map[string]string{}, map[string]string{}
	flatten(before, "", map[string]any(pinned))
	flatten(after, "", map[string]any(offered))
	places := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(places)
	for _, place := range slices.Compact(places) {
		old, now := before[place], after[place]
		if old != now && old != "" {
			lines = append(lines, "- "+place+": "+old)
		}
		if old != now && now != "" {
			lines = append(lines, "+ "+place+": "+now)
		}
	}
	return lines
}

// flatten quotes a name that could pass for a path, so that no value hides behind another.
func flatten(into map[string]string, place string, value any) {
	object, _ := value.(map[string]any)
	for name, member := range object {
		if name == "" || strings.ContainsAny(name, `.["`) {
			name = fmt.Sprintf("%q", name)
		}
		flatten(into, strings.TrimPrefix(place+"."+name, "."), member)
	}
	list, _ := value.([]any)
	for i, item := range list {
		flatten(into, fmt.Sprintf("%s[%d]", place, i), item)
	}
	if len(object)+len(list) == 0 && place != "" {
		text, _ := json.Marshal(value) // it was decoded from JSON
		into[place] = string(text)
	}
}
