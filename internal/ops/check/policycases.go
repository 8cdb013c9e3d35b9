package check

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// A PolicyCase is a question, and the answer that it should get.
type PolicyCase struct {
	Name     string
	Question policy.Question
	Allow    bool
	Rule     string // unless empty, it must be among those that decide
}

type casesFile struct {
	Callers map[string]map[string]fact `yaml:"callers"`
	Cases   []caseEntry                `yaml:"cases"`
}

type caseEntry struct {
	Name     string          `yaml:"name"`
	Caller   string          `yaml:"caller"`
	Action   string          `yaml:"action"`
	Resource map[string]fact `yaml:"resource"`
	Owner    string          `yaml:"owner"`
	Context  map[string]fact `yaml:"context"`
	Expect   string          `yaml:"expect"`
	Rule     string          `yaml:"rule"`
}

// A fact is a string or a []string.
type fact struct{ value any }

func (f *fact) UnmarshalYAML(node ast.Node) (err error) {
	list, ok := node.(*ast.SequenceNode)
	if !ok {
		f.value, err = factText(node)
		return err
	}
	texts := make([]string, len(list.Values))
	for i, item := range list.Values {
		if texts[i], err = factText(item); err != nil {
			return err
		}
	}
	f.value = texts
	return nil
}

func factText(node ast.Node) (string, error) {
	switch node.(type) {
	case *ast.StringNode, *ast.BoolNode:
		return node.GetToken().Value, nil
	}
	return "", config.BadValue(node, "must be text, or a list of texts")
}

type casesReader struct{ config.Review }

// LoadPolicyCases reads the table for "qifeng policy test".
func LoadPolicyCases(path string) ([]PolicyCase, error) {
	var file casesFile
	review, err := config.Decode(path, &file)
	if err != nil {
		return nil, err
	}
	d := casesReader{review}
	callers := map[string]*policy.Entity{}
	for _, name := range slices.Sorted(maps.Keys(file.Callers)) {
		callers[name] = d.testCaller(name, file.Callers[name])
	}
	d.Require(len(file.Cases) > 0, "cases", "needs at least one case")
	var cases []PolicyCase
	for i, entry := range file.Cases {
		cases = append(cases, d.policyCase(fmt.Sprintf("cases[%d]", i), entry, callers))
	}
	return cases, d.Err()
}

func (d casesReader) testCaller(name string, given map[string]fact) *policy.Entity {
	defaults := policy.Properties{"type": "user", "id": name}
	maps.Copy(defaults, policy.SubjectProperties)
	facts := d.facts("callers."+name, given, defaults)
	caller := &policy.Entity{Type: facts["type"].(string), ID: facts["id"].(string), Properties: facts}
	delete(facts, "type")
	delete(facts, "id")
	d.oneOf("callers."+name+".type", caller.Type, policy.SubjectTypes)
	return caller
}

func (d casesReader) policyCase(key string, entry caseEntry, callers map[string]*policy.Entity) PolicyCase {
	names := slices.Sorted(maps.Keys(callers))
	resource := d.facts(key+".resource", entry.Resource, policy.Properties{"type": "", "id": "", "currency": ""})
	q := policy.Question{
		Subject:  callers[entry.Caller],
		Action:   entry.Action,
		Resource: policy.Entity{Type: resource["type"].(string), ID: resource["id"].(string)},
		Context:  d.facts(key+".context", entry.Context, policy.ContextProperties),
	}
	known := d.oneOf(key+".caller", entry.Caller, names)
	if d.oneOf(key+".action", q.Action, policy.Actions) {
		d.oneOf(key+".resource.type", q.Resource.Type, policy.AskedOn[q.Action])
	}
	d.Require(q.Resource.ID != "", key+".resource.id", "is missing")
	if q.Resource.Type != "task" {
		d.Require(entry.Owner == "", key+".owner", "only a task has one")
	} else if d.oneOf(key+".owner", entry.Owner, names) && known {
		q.Resource.Properties = taskProperties(callers[entry.Owner], q.Subject)
	}
	if hundredths, ok := call.Hundredths(q.Resource.ID); q.Resource.Type == "amount" && d.Require(ok, key+".resource.id", "must be an amount, such as 1200.50") {
		q.Resource.Properties = policy.Properties{"hundredths": hundredths, "currency": strings.ToUpper(resource["currency"].(string))}
	}
	d.Require(resource["currency"] == "" || q.Resource.Type == "amount", key+".resource.currency", "only an amount has one")
	if address := q.Context["address"].(string); address != "" {
		_, err := netip.ParseAddr(address)
		d.Require(err == nil, key+".context.address", "%q is not an IP address", address)
	}
	d.oneOf(key+".expect", entry.Expect, []string{"allow", "deny"})
	if entry.Name == "" {
		entry.Name = fmt.Sprintf("%s: %s on %s %s", entry.Caller, q.Action, q.Resource.Type, q.Resource.ID)
	}
	return PolicyCase{entry.Name, q, entry.Expect == "allow", entry.Rule}
}

func taskProperties(owner, caller *policy.Entity) policy.Properties {
	app, tenant := owner.Properties["app"], owner.Properties["tenant"]
	return policy.Properties{
		"owner_app": app, "owner_tenant": tenant, "owner_subject": owner.ID,
		"created_by_caller": caller.ID == owner.ID && caller.Properties["app"] == app && caller.Properties["tenant"] == tenant,
	}
}

// facts returns the defaults, with those that are given in their place.
func (d casesReader) facts(key string, given map[string]fact, defaults policy.Properties) policy.Properties {
	facts := maps.Clone(defaults)
	for _, name := range slices.Sorted(maps.Keys(given)) {
		_, isList := given[name].value.([]string)
		_, wantsList := defaults[name].([]string)
		if at := key + "." + name; d.oneOf(at, name, slices.Sorted(maps.Keys(defaults))) &&
			d.Require(isList || !wantsList, at, "must be a list, such as [a, b]") && d.Require(wantsList || !isList, at, "must be text, not a list") {
			facts[name] = given[name].value
		}
	}
	return facts
}

func (d casesReader) oneOf(key, word string, words []string) bool {
	return d.Require(slices.Contains(words, word), key, "%q is not one of %v", word, words)
}
