package cedar

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	cedargo "github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/cedar-policy/cedar-go/x/exp/schema"
	"github.com/cedar-policy/cedar-go/x/exp/schema/validate"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
)

// newValidator checks rules against the vocabulary, stated as a Cedar schema.
func newValidator() (*validate.Validator, error) {
	var text strings.Builder
	for kind, name := range entityTypes {
		var properties policy.Properties
		if slices.Contains(policy.SubjectTypes, kind) {
			properties = policy.SubjectProperties
		} else if kind == "task" {
			properties = policy.TaskProperties
		} else if kind == "amount" {
			properties = policy.AmountProperties
		}
		fmt.Fprintf(&text, "entity %s {%s id: String};\n", name, declare(properties))
	}
	for action, kinds := range policy.AskedOn {
		fmt.Fprintf(&text, "action %s appliesTo {principal: [%s], resource: [%s], context: {%s}};\n",
			action, typeList(policy.SubjectTypes), typeList(kinds), declare(policy.ContextProperties))
	}
	var parsed schema.Schema
	if err := parsed.UnmarshalCedar([]byte(text.String())); err != nil {
		return nil, err
	}
	resolved, err := parsed.Resolve()
	if err != nil {
		return nil, err
	}
	return validate.New(resolved), nil
}

func typeList(kinds []string) string {
	var names []string
	for _, kind := range kinds {
		names = append(names, string(entityTypes[kind]))
	}
	return strings.Join(names, ", ")
}

func declare(properties policy.Properties) (attributes string) {
	for name, empty := range properties {
		kind := "String"
		switch empty.(type) {
		case bool:
			kind = "Bool"
		case int64:
			kind = "Long"
		case []string:
			kind = "Set<String>"
		}
		if name == address {
			kind = "ipaddr"
		}
		attributes += name + ": " + kind + ", "
	}
	return attributes
}

// check refuses a rule that does not fit the questions.
func check(validator *validate.Validator, rule *cedargo.Policy) error {
	if err := validator.Policy("", (*ast.Policy)(rule.AST())); err != nil {
		// It repeats itself for each action and type, in no fixed order.
		return errors.New(strings.Join(slices.Compact(slices.Sorted(strings.SplitSeq(err.Error(), "\n"))), "; "))
	}
	// To the validator, these are merely false.
	known := policy.Properties{"id": ""}
	for _, properties := range []policy.Properties{policy.SubjectProperties, policy.TaskProperties, policy.AmountProperties, policy.ContextProperties} {
		maps.Copy(known, properties)
	}
	for _, node := range nodes(rule) {
		if test, ok := node.(ast.NodeTypeIsIn); ok {
			node = test.NodeTypeIs
		}
		switch node := node.(type) {
		case ast.NodeTypeIs:
			if kinds := slices.Sorted(maps.Values(entityTypes)); !slices.Contains(kinds, node.EntityType) {
				return fmt.Errorf("the type %s is not one of %v", node.EntityType, kinds)
			}
		case ast.NodeTypeHas:
			if known[string(node.Value)] == nil {
				return fmt.Errorf("nothing has the attribute %q", string(node.Value))
			}
		case ast.NodeTypeHasTag:
			return errors.New("nothing has tags")
		}
	}
	return nil
}

// nodes returns every part of a rule's conditions.
func nodes(rule *cedargo.Policy) (all []ast.IsNode) {
	for _, condition := range rule.AST().Conditions {
		ast.Inspect(ast.NewNode(condition.Body), func(node ast.IsNode) bool {
			all = append(all, node)
			return true
		})
	}
	return all
}
