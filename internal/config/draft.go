package config

import (
	"bytes"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// A Draft is a config that is being edited. An edit rewrites only the lines of the entry that it changes.
// After one fails, the others do nothing, and Save reports it.
type Draft struct {
	path      string
	mark, eol string   // the file's byte-order mark and line end
	lines     []string // each with its end
	root      ast.Node
	data      any
	err       error
}

var lineOfText = regexp.MustCompile(`[^\r\n]*(\r\n|\r|\n)|[^\r\n]+`)

// OpenDraft reads a config. One in UTF-16 will be saved as UTF-8.
func OpenDraft(path string) (*Draft, error) {
	content, err := textfile.ReadBytes(path)
	if err != nil {
		return nil, err
	}
	return NewDraft(path, content)
}

// NewDraft is OpenDraft for a file that is yet to be written.
func NewDraft(path string, content []byte) (*Draft, error) {
	text, err := textfile.Decode(content)
	if err == nil {
		_, err = parse(path, text, new(any))
	}
	if err != nil {
		return nil, err
	}
	d := &Draft{path: path, eol: "\n"}
	if utf8.Valid(content) {
		text = strings.TrimPrefix(string(content), "\ufeff")
		d.mark = string(content[:len(content)-len(text)])
	}
	if strings.Contains(text, "\r\n") {
		d.eol = "\r\n"
	}
	if !strings.HasSuffix(text, "\n") {
		text += d.eol
	}
	d.lines = lineOfText.FindAllString(text, -1)
	return d, d.read()
}

func (d *Draft) text() string {
	text, _ := textfile.Decode([]byte(strings.Join(d.lines, ""))) // which is UTF-8
	return text
}

func (d *Draft) read() error {
	file, err := parser.Parse(asTyped(lexer.Tokenize(d.text())), 0)
	if err != nil {
		return err
	}
	for _, doc := range file.Docs {
		if doc.Body != nil {
			d.root = doc.Body
		}
	}
	d.data = nil
	return yaml.NodeToValue(d.root, &d.data, yaml.UseOrderedMap())
}

// Get returns a value, or nil: a string, a bool, a []any or a yaml.MapSlice.
func (d *Draft) Get(at Path) any { return at.in(d.data) }

// Text returns a value that is text, or "".
func (d *Draft) Text(at Path) string {
	text, _ := d.Get(at).(string)
	return text
}

// Items returns the paths of a list's items.
func (d *Draft) Items(at Path) (items []Path) {
	list, _ := d.Get(at).([]any)
	for i := range list {
		items = append(items, at.To(i))
	}
	return items
}

// Set gives a key a value, and adds the key if it is missing.
func (d *Draft) Set(at Path, value any) { d.edit(at, value, false) }

// Insert puts an item into a list, at the index that ends its path.
func (d *Draft) Insert(at Path, item any) { d.edit(at, item, true) }

// Append puts an item at the end of a list.
func (d *Draft) Append(list Path, item any) { d.Insert(list.To(len(d.Items(list))), item) }

// Delete takes out a key or an item, with the comments inside it.
func (d *Draft) Delete(at Path) { d.edit(at, nil, false) }

// edit changes the data and the text apart, and then requires that they still agree.
func (d *Draft) edit(at Path, value any, insert bool) {
	if d.err != nil {
		return
	}
	want := at.with(d.data, value, insert)
	d.splice(at, want, value == nil, insert)
	if err := d.read(); err != nil || !reflect.DeepEqual(render(d.data), render(want)) {
		d.err = fmt.Errorf("%s: %s cannot be changed without changing more, as happens where an anchor is shared; write it out in full", d.path, at)
	}
}

// splice follows a path as far as each entry has lines of its own, and rewrites the last such entry.
func (d *Draft) splice(at Path, want any, remove, insert bool) {
	enclosing, node := span{to: len(d.lines)}, d.root
	for depth, step := range at {
		entries, last := d.entries(node), depth == len(at)-1
		i := slices.IndexFunc(entries, func(e span) bool { return e.step == step })
		switch {
		case len(entries) == 0, last && remove && (i < 0 || entries[i].sharesLine()):
			d.rewrite(enclosing, at[:depth], want)
		case i < 0:
			end := entries[len(entries)-1]
			d.rewrite(span{from: end.to, to: end.to, lead: end.indent()}, at[:depth+1], want)
		case last && remove:
			d.lines = slices.Delete(d.lines, entries[i].from, entries[i].to)
			if enclosing.to = entries[i].from; len(entries) == 1 { // a key may not be left without a value
				d.rewrite(enclosing, at[:depth], want)
			}
		case last && insert:
			from := entries[i].from
			for from > 0 && strings.HasPrefix(strings.TrimSpace(d.lines[from-1]), "#") { // which is about the item below it
				from--
			}
			d.rewrite(span{from: from, to: from, lead: entries[i].indent()}, at, want)
		case last:
			d.rewrite(entries[i], at, want)
		default:
			enclosing, node = entries[i], entries[i].value
			continue
		}
		return
	}
}

// A span is the lines of one key or item.
type span struct {
	step     any
	value    ast.Node
	from, to int
	lead     string // what stands before it on its first line
}

func (s span) indent() string   { return strings.Repeat(" ", len(s.lead)) }
func (s span) sharesLine() bool { return s.lead != s.indent() }

var beforeKey, beforeItem = regexp.MustCompile(`^ *(- +)*`), regexp.MustCompile(`^ *`)

// entries returns none unless the node is a mapping or a list in block style.
func (d *Draft) entries(node ast.Node) (entries []span) {
	switch node := node.(type) {
	case *ast.AnchorNode:
		return d.entries(node.Value)
	case *ast.MappingNode:
		for _, entry := range node.Values {
			if key := entry.Key.GetToken(); !node.IsFlowStyle {
				entries = append(entries, d.span(key.Value, entry.Value, key, beforeKey))
			}
		}
	case *ast.SequenceNode:
		for i, entry := range node.Entries {
			if !node.IsFlowStyle {
				entries = append(entries, d.span(i, node.Values[i], entry.Start, beforeItem))
			}
		}
	}
	return entries
}

// span ends with the last line that is indented below the first. A key's list, and a closing bracket, need not be.
func (d *Draft) span(step any, value ast.Node, first *token.Token, lead *regexp.Regexp) span {
	s := span{step: step, value: value, from: first.Position.Line - 1, to: first.Position.Line}
	s.lead = lead.FindString(d.lines[s.from])
	for i := s.to; i < len(d.lines); i++ {
		line, depth := strings.TrimSpace(d.lines[i]), len(beforeItem.FindString(d.lines[i]))
		ownItem := lead == beforeKey && depth == len(s.lead) && (line == "-" || strings.HasPrefix(line, "- "))
		if line == "" || line[0] == '#' {
			continue
		} else if depth <= len(s.lead) && !ownItem && line[0] != ']' && line[0] != '}' {
			break
		}
		s.to = i + 1
	}
	return s
}

// rewrite puts an entry in a span's place, and keeps the span's comments.
func (d *Draft) rewrite(s span, at Path, data any) {
	entry := at.in(data)
	if len(at) > 0 {
		entry = at[len(at)-1:].alone(entry)
	}
	lines, lead := render(entry), s.lead
	for i := range lines {
		lines[i], lead = lead+lines[i], s.indent()
	}
	old, _ := textfile.Decode([]byte(strings.Join(d.lines[s.from:s.to], "")))
	var above []string
	for _, t := range lexer.Tokenize(old) {
		if t.Type == token.CommentType && t.Position.Line == 1 {
			lines[0] += " #" + t.Value
		} else if t.Type == token.CommentType {
			above = append(above, s.indent()+"#"+t.Value)
		}
	}
	lines = append(above, lines...)
	for i := range lines {
		lines[i] += d.eol
	}
	d.lines = slices.Replace(d.lines, s.from, s.to, lines...)
}

func render(value any) []string {
	text, _ := yaml.MarshalWithOptions(value, yaml.CustomMarshaler(quoted), yaml.IndentSequence(true)) // of plain data
	margin := beforeItem.Find(text)
	var lines []string
	for line := range bytes.Lines(text) {
		lines = append(lines, string(bytes.TrimSuffix(bytes.TrimPrefix(line, margin), []byte("\n"))))
	}
	return lines
}

var plainWord = regexp.MustCompile(`^[a-z]+(_[a-z]+)*$`)

// quoted keeps a value text, whatever YAML might take it for.
func quoted(text string) ([]byte, error) {
	if plainWord.MatchString(text) && !strings.Contains(" null true false ", " "+text+" ") {
		return []byte(text), nil
	}
	return fmt.Appendf(nil, "%q", text), nil
}

// YAML writes data as a Draft would.
func YAML(data any) []byte { return []byte(strings.Join(render(data), "\n") + "\n") }

// Gateway reads the draft as LoadGateway would read its file.
func (d *Draft) Gateway() (*Gateway, error) {
	if d.err != nil {
		return nil, d.err
	}
	return parseGateway(d.path, d.text())
}

// Adapter reads the draft as LoadAdapter would read its file.
func (d *Draft) Adapter() (*Adapter, error) {
	if d.err != nil {
		return nil, d.err
	}
	return parseAdapter(d.path, d.text())
}

// Save replaces the file in one step.
func (d *Draft) Save() error {
	if d.err != nil {
		return d.err
	}
	return durable.Replace(d.path, 0o644, durable.Bytes([]byte(d.mark+strings.Join(d.lines, ""))))
}
