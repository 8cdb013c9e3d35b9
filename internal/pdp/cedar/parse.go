package cedar

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	cedargo "github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/pdp"
	"github.com/qifeng-gateway/qifeng/internal/textfile"
)

type rule struct {
	name cedargo.PolicyID
	*cedargo.Policy
}

// rules keep the file's order, so that decisions name them in it.
type rules []rule

func (r rules) All() iter.Seq2[cedargo.PolicyID, *cedargo.Policy] {
	return func(yield func(cedargo.PolicyID, *cedargo.Policy) bool) {
		for _, rule := range r {
			if !yield(rule.name, rule.Policy) {
				return
			}
		}
	}
}

// Load reads a policy file.
func Load(path string) (*Policy, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, text)
}

// Parse compiles a policy. Its errors name the file and the line.
func Parse(file, text string) (*Policy, error) {
	parsed, err := cedargo.NewPolicyListFromBytes(file, []byte(text))
	if err != nil {
		return nil, locate(file, text, err)
	} else if len(parsed) == 0 {
		return nil, fmt.Errorf("%s:1: there are no rules, so every call would be refused", file)
	}
	var all rules
	lines := map[types.String]int{}
	for _, policy := range parsed {
		line := policy.Position().Line
		name := cmp.Or(policy.Annotations()["id"], types.String(fmt.Sprint("line ", line)))
		if other, taken := lines[name]; taken {
			return nil, fmt.Errorf("%s:%d: the rule at line %d is also called %q; give each its own @id", file, line, other, string(name))
		} else if err := checkWords(policy); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, line, err)
		}
		lines[name] = line
		all = append(all, rule{cedargo.PolicyID(name), policy})
	}
	digest := sm3.Sum([]byte(text))
	p := &Policy{version: hex.EncodeToString(digest[:8]), byAction: map[string]cedargo.PolicyIterator{}}
	for _, action := range pdp.Actions {
		p.byAction[action] = slices.DeleteFunc(slices.Clone(all), func(r rule) bool { return !r.covers(action) })
	}
	return p, nil
}

// covers relies on actions having no groups, so that "in" means "==".
func (r rule) covers(action string) bool {
	named := scopeEntities(r.AST().Action)
	return named == nil || slices.Contains(named, types.NewEntityUID(actionType, types.String(action)))
}

// scopeEntities returns what a scope names. A bare type comes with no ID.
func scopeEntities(scope ast.IsScopeNode) []types.EntityUID {
	switch scope := scope.(type) {
	case ast.ScopeTypeEq:
		return []types.EntityUID{scope.Entity}
	case ast.ScopeTypeIn:
		return []types.EntityUID{scope.Entity}
	case ast.ScopeTypeInSet:
		return scope.Entities
	case ast.ScopeTypeIs:
		return []types.EntityUID{{Type: scope.Type}}
	case ast.ScopeTypeIsIn:
		return []types.EntityUID{{Type: scope.Type}, scope.Entity}
	}
	return nil
}

// checkWords refuses an action or a type that no question has.
func checkWords(policy *cedargo.Policy) error {
	tree := policy.AST()
	named := slices.Concat(scopeEntities(tree.Principal), scopeEntities(tree.Action), scopeEntities(tree.Resource))
	for _, condition := range tree.Conditions {
		ast.Inspect(ast.NewNode(condition.Body), func(node ast.IsNode) bool {
			switch node := node.(type) {
			case ast.NodeValue:
				if uid, ok := node.Value.(types.EntityUID); ok {
					named = append(named, uid)
				}
			case ast.NodeTypeIs:
				named = append(named, types.EntityUID{Type: node.EntityType})
			case ast.NodeTypeIsIn:
				named = append(named, types.EntityUID{Type: node.EntityType})
			}
			return true
		})
	}
	kinds := slices.Sorted(maps.Values(entityTypes))
	for _, uid := range named {
		if uid.Type == actionType && !slices.Contains(pdp.Actions, string(uid.ID)) {
			return fmt.Errorf("the action %q is not one of %v", string(uid.ID), pdp.Actions)
		} else if uid.Type != actionType && !slices.Contains(kinds, uid.Type) {
			return fmt.Errorf("the type %s is not one of %v", uid.Type, kinds)
		}
	}
	return nil
}

// The library gives a position only as text, and line 0 for the file's end.
var position = regexp.MustCompile(`(?s)<input>:(\d+):\d+:? (.*)`)

func locate(file, text string, err error) error {
	found := position.FindStringSubmatch(err.Error())
	if found == nil {
		return fmt.Errorf("%s: %w", file, err)
	} else if found[1] == "0" {
		found[1] = fmt.Sprint(1 + strings.Count(strings.TrimRight(text, "\n"), "\n"))
	}
	return fmt.Errorf("%s:%s: %s", file, found[1], found[2])
}
