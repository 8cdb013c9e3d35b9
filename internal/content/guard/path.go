package guard

import (
	"fmt"
	"slices"
	"strings"
)

// A Path is the last names on the way to a member, as in "customer.income". It
// has no root, since the same data is wrapped one way in an event, another in a
// task and a third in a text. Lists are passed through, and "*" is any one name.
type Path []string

// ParsePath reads a Path.
func ParsePath(text string) (Path, error) {
	p := Path(strings.Split(text, "."))
	for _, name := range p {
		switch {
		case name == "", name == "$", strings.ContainsAny(name, "[]"), name != "*" && strings.Contains(name, "*"), name != strings.TrimSpace(name):
			return nil, fmt.Errorf("%q is not names joined by dots, as in customer.income; a path matches at any depth and through lists, so it needs no $, ** or []", text)
		case name == "structuredContent", name == "artifactUpdate", name == "statusUpdate":
			return nil, fmt.Errorf("%q would miss the same data outside %s; start the path inside the data", text, name)
		}
	}
	if !slices.ContainsFunc(p, func(name string) bool { return name != "*" }) {
		return nil, fmt.Errorf("%q names no member", text)
	}
	return p, nil
}

func (p Path) matches(names [][]byte) bool {
	return len(names) >= len(p) && slices.EqualFunc(p, names[len(names)-len(p):], func(want string, name []byte) bool {
		return want == string(name) || want == "*"
	})
}

// lastName passes over a "*".
func (p Path) lastName() string {
	for p[len(p)-1] == "*" {
		p = p[:len(p)-1]
	}
	return p[len(p)-1]
}

// verdictOn returns what the rules ask for a member. If its parents are unknown, they may be any.
func (in *inspector) verdictOn(names [][]byte, orphan bool) (v verdict) {
	for _, rule := range in.paths {
		if rule.path.matches(names) || orphan && rule.path[len(rule.path)-1:].matches(names) {
			v.raise(rule.verdict)
		}
	}
	return v
}

type pathRule struct {
	path Path
	verdict
}
