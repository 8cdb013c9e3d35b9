package schema

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A subschema is an object whose members are keywords, as they are not in a const or a default.
type subschema struct {
	keywords map[string]any
	// These are JSON Pointers to it, and to the nearest schema around it that has an ID.
	pointer, resource string
	draft4            bool
}

var (
	toPointer   = strings.NewReplacer("~", "~0", "/", "~1")
	fromPointer = strings.NewReplacer("~1", "/", "~0", "~")
)

// subschemas returns all those of a decoded schema, each before the one that holds it.
func subschemas(root any) []subschema {
	w := walk{found: map[string]subschema{}}
	w.visit(root, "", subschema{})
	for i := 0; i < len(w.all); i++ { // which grows
		w.follow(w.all[i])
	}
	slices.SortFunc(w.all, func(a, b subschema) int { return strings.Compare(b.pointer, a.pointer) })
	return w.all
}

type walk struct {
	all   []subschema
	found map[string]subschema
}

func (w *walk) visit(v any, pointer string, outer subschema) {
	keywords, ok := v.(map[string]any)
	if _, found := w.found[pointer]; found || !ok {
		return
	}
	s := subschema{keywords, pointer, outer.resource, outer.draft4}
	if draft, ok := keywords["$schema"].(string); ok {
		s.draft4 = strings.Contains(draft, "/draft-04/")
	}
	id, _ := keywords["$id"].(string)
	if s.draft4 {
		id, _ = keywords["id"].(string)
	}
	if id != "" && id[0] != '#' {
		s.resource = pointer
	}
	w.all, w.found[pointer] = append(w.all, s), s
	for keyword, held := range keywords {
		switch keyword {
		case "properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions":
			named, _ := held.(map[string]any)
			for name, inner := range named {
				w.visit(inner, pointer+"/"+keyword+"/"+toPointer.Replace(name), s)
			}
		case "allOf", "anyOf", "oneOf", "prefixItems", "items":
			list, _ := held.([]any)
			for i, inner := range list {
				w.visit(inner, pointer+"/"+keyword+"/"+strconv.Itoa(i), s)
			}
			fallthrough // items may be one schema
		case "not", "if", "then", "else", "contains", "additionalItems", "unevaluatedItems",
			"additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema":
			w.visit(held, pointer+"/"+keyword, s)
		}
	}
}

// follow finds a schema that only a reference shows to be one, as under OpenAPI's "components".
func (w *walk) follow(from subschema) {
	ref, _ := from.keywords["$ref"].(string)
	ref, err := url.PathUnescape(ref)
	if err != nil || !strings.HasPrefix(ref, "#/") {
		return
	}
	outer := w.found[from.resource]
	var target any = outer.keywords
	pointer := from.resource
	for token := range strings.SplitSeq(ref[2:], "/") {
		if s, found := w.found[pointer]; found {
			if outer = s; slices.Contains([]string{"const", "enum", "default", "examples"}, token) {
				return // it is data too, which must stay as it is
			}
		}
		members, _ := target.(map[string]any)
		list, _ := target.([]any)
		if i, err := strconv.Atoi(token); err == nil && 0 <= i && i < len(list) {
			target = list[i]
		} else {
			target = members[fromPointer.Replace(token)]
		}
		pointer += "/" + token
	}
	w.visit(target, pointer, outer)
}
