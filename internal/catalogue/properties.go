package catalogue

import (
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// parts are the schemas that may speak of one value.
type parts []*jsonschema.Schema

// madeOf returns the schemas, and all that they are made of.
func madeOf(schemas ...*jsonschema.Schema) (all parts) {
	for ; len(schemas) > 0; schemas = schemas[1:] {
		if s := schemas[0]; s != nil && !slices.Contains(all, s) {
			all, schemas = append(all, s), slices.Concat(schemas, s.AllOf, s.AnyOf, s.OneOf, []*jsonschema.Schema{s.Ref, s.Then, s.Else})
		}
	}
	return all
}

func (p parts) below(pick func(*jsonschema.Schema) *jsonschema.Schema) parts {
	var picked parts
	for _, s := range p {
		picked = append(picked, pick(s))
	}
	return madeOf(picked...)
}

func (p parts) property(name string) parts {
	return p.below(func(s *jsonschema.Schema) *jsonschema.Schema { return s.Properties[name] })
}

// undeclared returns what speaks of a member that is no property.
func (p parts) undeclared(name string) parts {
	var picked parts
	for _, s := range p {
		additional, _ := s.AdditionalProperties.(*jsonschema.Schema)
		picked = append(picked, additional)
		for pattern, rules := range s.PatternProperties {
			if pattern.MatchString(name) {
				picked = append(picked, rules)
			}
		}
	}
	return madeOf(picked...)
}

func (p parts) item(index int) parts {
	return p.below(func(s *jsonschema.Schema) *jsonschema.Schema {
		if index < len(s.PrefixItems) {
			return s.PrefixItems[index]
		} else if older, ok := s.Items.(*jsonschema.Schema); ok {
			return older
		}
		return s.Items2020
	})
}

// inOtherCase returns a property that a reader which ignores case would take the name for.
func (p parts) inOtherCase(name string) string {
	for _, s := range p {
		for property := range s.Properties {
			if strings.EqualFold(property, name) {
				return property
			}
		}
	}
	return ""
}

// misspelt returns a property whose rules a member escapes by its letter case alone.
func misspelt(value any, schema parts) (property string) {
	if len(schema) == 0 {
		return ""
	}
	switch value := value.(type) {
	case []any:
		for i := 0; i < len(value) && property == ""; i++ {
			property = misspelt(value[i], schema.item(i))
		}
	case map[string]any:
		for name, member := range value {
			if rules := schema.property(name); len(rules) > 0 {
				property = misspelt(member, rules)
			} else if property = schema.inOtherCase(name); property == "" {
				property = misspelt(member, schema.undeclared(name))
			}
			if property != "" {
				break
			}
		}
	}
	return property
}
