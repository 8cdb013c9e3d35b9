// Package config reads gateway.yaml and adapter.yaml into checked data, of which package live makes a gateway's parts.
// Every error names the file, the line and the key. docs/operators/configuration.md is the reference.
package config

import (
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/emmansun/gmsm/sm3"
	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// A document is a parsed config file, and the problems found in it so far.
type document struct {
	path     string
	version  string
	places   []place        // in the file's order
	locate   func() []place // finds them for the first problem, if the parser did not
	problems []error

	tokenPINs map[[2]string]string    // by module and label
	pinned    map[settings.Pin]string // to which app
	pinEnds   map[settings.Pin]time.Time
	expiries  expiries
	tlcpKeys  []TLCPKeys // since takeTLCPKeys
}

func newDocument(path string) *document {
	return &document{path: path, expiries: expiries{}, tokenPINs: map[[2]string]string{}, pinned: map[settings.Pin]string{}, pinEnds: map[settings.Pin]time.Time{}}
}

// A place is where a key, such as "routes[1].kind", stands.
type place struct {
	key  string
	line int
}

// items yields each item of a list with its key, such as "routes[1]".
func items[T any](key string, list []T) iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		for i, item := range list {
			if !yield(fmt.Sprintf("%s[%d]", key, i), item) {
				return
			}
		}
	}
}

// load decodes a file into a struct that already holds the defaults.
func load(path string, into any) (*document, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return parse(path, text, into)
}

// parse is load for a text that is at hand.
func parse(path, text string, into any) (*document, error) {
	for i, line := range strings.Split(text, "\n") {
		if !utf8.ValidString(line) { // a name in GBK would match nothing, and so a rule would guard nothing
			return nil, fmt.Errorf("%s:%d: this line is not UTF-8; save the file as UTF-8", path, i+1)
		}
	}
	d := newDocument(path)
	d.version = fmt.Sprintf("%.6x", sm3.Sum([]byte(text)))
	file, err := parser.Parse(asTyped(lexer.Tokenize(text)), 0, parser.AllowDuplicateMapKey()) // index names the key
	if err != nil {
		return nil, fmt.Errorf("%w; this is not YAML: look here and just above for a tab, a full-width colon, a no-break space or a * without quotes", d.explain(err))
	}
	file.Docs = slices.DeleteFunc(file.Docs, func(doc *ast.DocumentNode) bool { return doc.Body == nil })
	if len(file.Docs) != 1 {
		return nil, fmt.Errorf("%s:1: one YAML document is expected, and there are %d", path, len(file.Docs))
	}
	if d.index("", file.Docs[0].Body); d.problems != nil {
		return nil, d.err()
	}
	if err := yaml.NodeToValue(file.Docs[0].Body, into, yaml.Strict()); err != nil {
		return nil, d.explain(err)
	}
	return d, nil
}

// asTyped leaves numbers as text, which the library converts where a number is
// wanted. Otherwise the account 0010 would become 8, and 1002.10 would become 1002.1.
func asTyped(tokens token.Tokens) token.Tokens {
	for _, t := range tokens {
		if slices.Contains([]token.Type{token.IntegerType, token.BinaryIntegerType, token.OctetIntegerType, token.HexIntegerType, token.FloatType}, t.Type) {
			t.Type = token.StringType
		}
	}
	return tokens
}

// index notes each key's line. It refuses a key without a value, which the
// library would take for false, 0 or never.
func (d *document) index(key string, node ast.Node) {
	switch node := node.(type) {
	case *ast.NullNode:
		d.failf(key, "has no value; give it one, or leave it out")
	case *ast.AnchorNode:
		d.index(key, node.Value)
	case *ast.MappingNode:
		seen := map[string]bool{}
		for _, entry := range node.Values {
			name := entry.Key.GetToken()
			child := strings.TrimPrefix(key+"."+name.Value, ".")
			d.places = append(d.places, place{child, name.Position.Line})
			d.require(!seen[child], child, "is repeated")
			seen[child] = true
			d.index(child, entry.Value)
		}
	case *ast.SequenceNode:
		for child, item := range items(key, node.Values) {
			d.places = append(d.places, place{child, item.GetToken().Position.Line})
			d.index(child, item)
		}
	}
}

// explain restates an error of the YAML library.
func (d *document) explain(err error) error {
	located, ok := errors.AsType[yaml.Error](err)
	if !ok {
		return fmt.Errorf("%s: %w", d.path, err)
	}
	line, message := located.GetToken().Position.Line, located.GetMessage()
	if mismatch, ok := errors.AsType[*yaml.TypeError](err); ok {
		message = "must be " + describe(mismatch.DstType)
	}
	message = strings.Replace(message, "unknown field", "unknown key", 1)
	for _, p := range slices.Backward(d.places) {
		if p.line <= line {
			return fmt.Errorf("%s:%d: %s: %s", d.path, line, p.key, message)
		}
	}
	return fmt.Errorf("%s:%d: %s", d.path, line, message)
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Bool:
		return "true or false"
	case reflect.String:
		return "text; put it in quotes"
	case reflect.Float64:
		return "a number"
	}
	return "a section or a list"
}

// failf notes a problem with a key. A missing key is placed at its section.
func (d *document) failf(key, format string, args ...any) {
	if d.locate != nil {
		d.places, d.locate = d.locate(), nil
	}
	line := 1
	for _, p := range d.places {
		if p.key == key || strings.HasPrefix(key, p.key+".") || strings.HasPrefix(key, p.key+"[") {
			line = p.line
		}
	}
	d.problems = append(d.problems, fmt.Errorf("%s:%d: %s: %s", d.path, line, key, fmt.Sprintf(format, args...)))
}

// require notes a problem unless ok, and returns ok.
func (d *document) require(ok bool, key, format string, args ...any) bool {
	if !ok {
		d.failf(key, format, args...)
	}
	return ok
}

// check notes err, and reports whether it was nil.
func (d *document) check(key string, err error) bool { return d.require(err == nil, key, "%v", err) }

func (d *document) err() error { return errors.Join(d.problems...) }

// resolve makes a path relative to the config file. An empty one stays so.
func (d *document) resolve(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(d.path), path)
}

// A Review gathers the problems that another package finds in a file, each with its line and key.
type Review struct{ d *document }

// Decode reads a YAML file of another package's, as strictly as a config.
func Decode(path string, into any) (Review, error) {
	d, err := load(path, into)
	return Review{d}, err
}

// Review begins one of the gateway's file.
func (g *Gateway) Review() Review { return Review{&document{path: g.path, places: g.places}} }

// Require notes a problem unless ok, and returns ok.
func (r Review) Require(ok bool, key, format string, args ...any) bool {
	return r.d.require(ok, key, format, args...)
}

// Check notes err, and reports whether it was nil.
func (r Review) Check(key string, err error) bool { return r.d.check(key, err) }

// Err returns all that was noted.
func (r Review) Err() error { return r.d.err() }
