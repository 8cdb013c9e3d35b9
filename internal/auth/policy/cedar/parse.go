package cedar

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"

	cedargo "github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/types"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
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
	validator, err := newValidator()
	if err != nil {
		return nil, err
	}
	var all rules
	lines := map[types.String]int{}
	for _, policy := range parsed {
		line := policy.Position().Line
		name := cmp.Or(policy.Annotations()["id"], types.String(fmt.Sprint("line ", line)))
		if other, taken := lines[name]; taken {
			return nil, fmt.Errorf("%s:%d: the rule at line %d is also called %q; give each its own @id", file, line, other, string(name))
		} else if err := check(validator, policy); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, line, err)
		}
		lines[name] = line
		all = append(all, rule{cedargo.PolicyID(name), policy})
	}
	digest := sm3.Sum([]byte(text))
	p := &Policy{version: hex.EncodeToString(digest[:8]), byTopic: map[topic]cedargo.PolicyIterator{}, efforts: map[topic]effort{}}
	for _, r := range all {
		p.noteReads(r)
	}
	for _, action := range policy.Actions {
		for _, kind := range policy.ResourceTypes {
			t := topic{action, kind}
			covering := slices.DeleteFunc(slices.Clone(all), func(r rule) bool { return !r.mayCover(t) })
			p.byTopic[t] = covering
			for _, r := range covering {
				p.efforts[t] = p.efforts[t].plus(r)
			}
		}
	}
	return p, nil
}

// mayCover relies on actions having no groups, so that "in" means "==".
func (r rule) mayCover(t topic) bool {
	if scope, ok := r.AST().Resource.(ast.ScopeTypeIs); ok && scope.Type != entityTypes[t.kind] {
		return false
	}
	uid := types.NewEntityUID(actionType, types.String(t.action))
	switch scope := r.AST().Action.(type) {
	case ast.ScopeTypeEq:
		return scope.Entity == uid
	case ast.ScopeTypeInSet:
		return slices.Contains(scope.Entities, uid)
	}
	return true
}

// noteReads records which facts a rule needs.
func (p *Policy) noteReads(r rule) {
	for _, node := range nodes(r.Policy) {
		switch node := node.(type) {
		case ast.NodeTypeAccess:
			p.attributes = append(p.attributes, node.Value)
		case ast.NodeTypeHas:
			p.attributes = append(p.attributes, node.Value)
		case ast.NodeTypeVariable:
			p.readsContext = p.readsContext || node.Name == "context"
		}
	}
	slices.Sort(p.attributes)
	p.attributes = slices.Compact(p.attributes)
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
