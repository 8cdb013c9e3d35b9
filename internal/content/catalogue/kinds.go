package catalogue

import (
	"regexp"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

// A Kind is one of the things whose definitions are pinned.
type Kind int

// The kinds.
const (
	Tools Kind = iota
	Prompts
	Templates
	kinds
)

var aboutKind = [kinds]struct{ word, method string }{
	Tools:     {"tool", mcp.ListTools},
	Prompts:   {"prompt", mcp.ListPrompts},
	Templates: {"template", mcp.ListTemplates},
}

func (k Kind) String() string { return aboutKind[k].word }

func (k Kind) list() mcp.List { return mcp.Lists[aboutKind[k].method] }

// nameIn returns the server's own name for a definition.
func (k Kind) nameIn(definition []byte) string {
	return jsonscan.TextAt(definition, k.list().Key)
}

// Label tells a prompt or a template from a tool of the same name, as in "prompt:greet".
func (k Kind) Label(name string) string {
	if k == Tools {
		return name
	}
	return k.String() + ":" + name
}

// KindListedBy returns the kind whose definitions a method lists.
func KindListedBy(method string) (Kind, bool) {
	for kind := range kinds {
		if aboutKind[kind].method == method {
			return kind, true
		}
	}
	return 0, false
}

// KindsUsedBy returns those whose pins decide on an operation.
func KindsUsedBy(op *call.Operation) (used []Kind) {
	if op.Name == mcp.CallTool || len(op.Tasks) > 0 && !op.Cancels {
		used = append(used, Tools)
	}
	if promptOf(op) != "" {
		used = append(used, Prompts)
	}
	if len(urisOf(op)) > 0 {
		used = append(used, Templates)
	}
	return used
}

func promptOf(op *call.Operation) string {
	if op.Name == mcp.GetPrompt {
		return op.Resource
	}
	return op.Completes.Prompt
}

func urisOf(op *call.Operation) []string {
	switch {
	case op.Name == mcp.ReadResource:
		return []string{op.Resource}
	case op.Completes.URI != "":
		return []string{op.Completes.URI}
	}
	return op.Subscribes
}

// servesOthers reports whether a route serves prompts and resources.
func (s *Settings) servesOthers(route *call.Route) bool {
	return route.Class.Impact != call.Binding && (!s.Closed || route.Class != call.Class{})
}

var (
	expression = regexp.MustCompile(`\{[^{}]*\}`)
	oneSegment = regexp.MustCompile(`^\{\w+\}$`)
)

// reachOf matches the URIs that a server might serve from a template. Servers read
// RFC 6570 each in their own way, so this takes more than the RFC would.
func reachOf(template string) *regexp.Regexp {
	literals, pattern := expression.Split(template, -1), new(strings.Builder)
	for i, variable := range expression.FindAllString(template, -1) {
		if pattern.WriteString(regexp.QuoteMeta(literals[i])); oneSegment.MatchString(variable) {
			pattern.WriteString(`[^/]*`)
		} else {
			pattern.WriteString(`.*`)
		}
	}
	reach, err := regexp.Compile(`(?is)^\s*` + pattern.String() + regexp.QuoteMeta(literals[len(literals)-1]) + `/?([?#].*)?\s*$`)
	if err != nil { // it is vast
		return regexp.MustCompile(``)
	}
	return reach
}
