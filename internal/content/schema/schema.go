// Package schema holds JSON texts to a JSON Schema, within a budget of work and memory.
//
// The jsonschema library reads a schema and resolves its references. Its validator is
// not used: it decodes the whole text, cannot be stopped, and takes exponential time
// over a recursive union.
package schema

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const schemaURL = "pinned:///schema"

// A Schema is compiled, and safe for concurrent use.
type Schema struct {
	nodes []*node // by ID, with the root first
	// shared says that two paths lead to one node, which may then meet a value twice.
	shared bool
}

type noReferences struct{}

func (noReferences) Load(string) (any, error) {
	return nil, errors.New("a pinned schema may refer only to itself")
}

// Compile reads a schema of draft 4 to 2020-12, which is the default.
func Compile(text []byte) (*Schema, error) {
	if d, err := index(text); err != nil {
		return nil, err
	} else if d.vastNumber() != none {
		return nil, errVastNumber
	}
	root, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	all := subschemas(root)
	for _, s := range all {
		s.fromOpenAPI()
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(noReferences{}) // in place of one that reads files
	compiler.UseRegexpEngine(patterns{}.compile)
	compiler.DefaultDraft(jsonschema.Draft2020)
	if err := compiler.AddResource(schemaURL, root); err != nil {
		return nil, err
	}
	return build(compiler, all)
}

// Check holds a text to the schema. It returns a *Violation, an error that wraps
// ErrBudget, or the context's. The subject is what a Violation calls the text.
func (s *Schema) Check(ctx context.Context, subject string, text []byte) error {
	return s.begin(ctx, subject, text).run(text, (*check).conformity)
}

// CheckSpelt is Check, and also refuses a member that differs from a property only in letter case.
func (s *Schema) CheckSpelt(ctx context.Context, subject string, text []byte) error {
	return s.begin(ctx, subject, text).run(text, (*check).letterCase, (*check).conformity)
}

// Declares reports whether the schema has such a property at its top.
func (s *Schema) Declares(property string) bool {
	c := s.begin(context.Background(), "", nil)
	return slices.ContainsFunc(c.rootParts(), func(n *node) bool { return n.properties[property] != nil })
}
