package schema

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
)

// SortSets returns a schema with every list in order whose order means nothing, so that two
// which differ only there come out alike. Numbers keep the precision of a double.
func SortSets(text []byte) ([]byte, error) {
	var root any
	if err := json.Unmarshal(text, &root); err != nil {
		return nil, err
	}
	indexed := names{}
	noteIndexed(root, indexed)
	for _, s := range subschemas(root) {
		for keyword, held := range s.keywords {
			switch keyword {
			case "required", "type", "allOf", "anyOf", "oneOf", "enum":
				if !indexed[keyword] && (keyword != "enum" || !s.labelsEnum()) {
					sortSet(held)
				}
			case "dependentRequired", "dependencies":
				named, _ := held.(map[string]any)
				for _, required := range named {
					sortSet(required)
				}
			}
		}
	}
	return json.Marshal(root)
}

func sortSet(held any) {
	list, _ := held.([]any)
	if len(list) < 2 {
		return
	}
	type keyed struct {
		key  string
		item any
	}
	all := make([]keyed, len(list))
	for i, item := range list {
		key, _ := json.Marshal(item) // it came from JSON
		all[i] = keyed{string(key), item}
	}
	slices.SortFunc(all, func(a, b keyed) int { return strings.Compare(a.key, b.key) })
	for i := range list {
		list[i] = all[i].item
	}
}

// noteIndexed finds the keywords that a reference leads through, as in "#/anyOf/0".
// In another order, such a list would give it another target.
func noteIndexed(v any, indexed names) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			noteIndexed(item, indexed)
		}
	case map[string]any:
		for name, member := range v {
			if ref, ok := member.(string); ok && (name == "$ref" || name == "$dynamicRef" || name == "$recursiveRef") {
				ref, _ = url.PathUnescape(ref) // one that fails leads nowhere
				tokens := strings.Split(ref, "/")
				indexed.with(tokens[:len(tokens)-1])
			}
			noteIndexed(member, indexed)
		}
	}
}

// labelsEnum reports whether a list such as enumNames or x-enum-descriptions goes by the enum's order.
func (s subschema) labelsEnum() bool {
	for keyword, held := range s.keywords {
		if _, isList := held.([]any); isList && keyword != "enum" && strings.Contains(strings.ToLower(keyword), "enum") {
			return true
		}
	}
	return false
}
