package pack

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/qifeng-gateway/qifeng/internal/config"
)

const maxFrontmatter = 64 << 10

// fields are those of a file's frontmatter, or of a YAML file. They are read one by one, so that a fault has its line.
type fields struct {
	*reader
	name   string
	values map[string]*yaml.Node
}

var yamlLine = regexp.MustCompile(`line (\d+): `)

// parse expands no alias, so it takes no longer than the text is long.
func (r *reader) parse(name, text string) (_ *yaml.Node, ok bool) {
	var document yaml.Node
	err := yaml.Unmarshal([]byte(text), &document)
	if err == nil {
		err = checkNodes(&document, 0)
	}
	if err != nil {
		r.failYAML(name, err)
		return nil, false
	} else if len(document.Content) == 0 {
		return &yaml.Node{Kind: yaml.MappingNode}, true
	}
	return document.Content[0], true
}

func (r *reader) failYAML(name string, err error) {
	line, problem := 1, strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: ")), " ")
	if found := yamlLine.FindStringSubmatch(problem); found != nil {
		line, _ = strconv.Atoi(found[1])
	}
	r.findings.fail(r.at(name, line), "contract/yaml", `Indent with spaces, and put a value that has ": " or starts with a sign in quotes`, "%.200s", yamlLine.ReplaceAllString(problem, ""))
}

func checkNodes(n *yaml.Node, depth int) error {
	fault := func(at *yaml.Node, problem string) error {
		return errors.New("line " + strconv.Itoa(at.Line) + ": " + problem)
	}
	switch at, _ := firstHidden(strings.ReplaceAll(n.Value, "\n", " ")); {
	case n.Kind == yaml.AliasNode, n.Tag == "!!merge":
		return fault(n, "an alias or a merge is not allowed; write the value out")
	case depth > maxDepth || n.Kind == yaml.MappingNode && len(n.Content) > 2*1000:
		return fault(n, "it is nested over 16 deep, or has over 1,000 fields in one place")
	case at >= 0 && n.Style&yaml.DoubleQuotedStyle != 0:
		return fault(n, "this value has a hidden character")
	}
	keys := map[string]bool{}
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 0 {
			if keys[fieldName(child.Value)] {
				return fault(child, strconv.Quote(child.Value)+" is given twice")
			}
			keys[fieldName(child.Value)] = true
		}
		if err := checkNodes(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func fieldName(key string) string { return strings.ReplaceAll(strings.ToLower(key), "-", "_") }

// fieldsOf takes a mapping, or nothing.
func (r *reader) fieldsOf(name string, n *yaml.Node) fields {
	f := fields{r, name, map[string]*yaml.Node{}}
	if n == nil || n.Tag == "!!null" {
		return f
	} else if n.Kind != yaml.MappingNode {
		r.findings.fail(r.at(name, n.Line), "contract/field", "Write each on a line of its own, as name: value", "fields are expected here")
		return f
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[1].Tag != "!!null" {
			f.values[fieldName(pair[0].Value)] = pair[1]
		}
	}
	return f
}

func (f fields) place(field string) place {
	if n := f.values[field]; n != nil {
		return f.at(f.name, n.Line)
	}
	return f.at(f.name, 1)
}

func (f fields) require(holds bool, field, remedy, problem string, args ...any) bool {
	if !holds {
		f.findings.fail(f.place(field), "contract/field", remedy, field+" "+problem, args...)
	}
	return holds
}

func (f fields) text(field string) string {
	n := f.values[field]
	if n == nil || !f.require(n.Kind == yaml.ScalarNode && len(n.Value) <= 4096, field, "Put it in quotes, or shorten it", "must be a text of at most 4 KiB") {
		return ""
	}
	return strings.TrimSpace(n.Value)
}

var listItem = regexp.MustCompile(`[^\s,，、(]+(\([^)]*\))?`)

// list also takes one text, since the metadata of a standard skill has only those.
func (f fields) list(field string) (items []string) {
	n := f.values[field]
	if n == nil || n.Kind == yaml.ScalarNode {
		return listItem.FindAllString(f.text(field), -1)
	}
	for _, item := range n.Content {
		if f.require(n.Kind == yaml.SequenceNode && item.Kind == yaml.ScalarNode && item.Value != "", field, "Write it as [a, b]", "must be a list of names") {
			items = append(items, item.Value)
		}
	}
	return items
}

// word returns the first of the choices if the field is absent.
func (f fields) word(field string, choices ...string) string {
	if given := strings.ToLower(f.text(field)); given != "" && f.require(slices.Contains(choices, given), field, "Use one of "+strings.Join(choices, ", "), "cannot be %q", given) {
		return given
	}
	return choices[0]
}

func (f fields) date(field string) time.Time {
	given := f.text(field)
	at, err := config.ParseInstant(given)
	f.require(given == "" || err == nil, field, "Write it as 2027-01-31", "is no date")
	return at.UTC()
}
