package schema

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A scope has the outermost schema that bears each dynamic anchor. Scopes are settled as
// a schema is compiled, so to a check $dynamicRef and $recursiveRef are plain references.
type scope map[string]*jsonschema.Schema

// recursiveAnchor stands for $recursiveAnchor, which has no name.
const recursiveAnchor = "#"

func (in scope) String() string {
	var key strings.Builder
	for _, anchor := range slices.Sorted(maps.Keys(in)) {
		key.WriteString(anchor + " " + in[anchor].Location + " ")
	}
	return key.String()
}

func (in scope) add(s *jsonschema.Schema, isRoot bool) {
	if s.DynamicAnchor != "" {
		in[s.DynamicAnchor] = s
	}
	if s.RecursiveAnchor && isRoot {
		in[recursiveAnchor] = s
	}
}

// references returns the schemas that s refers to.
func (in scope) references(s *jsonschema.Schema) (targets []*jsonschema.Schema) {
	follow := func(target *jsonschema.Schema, anchor string, dynamic bool) {
		if dynamic && in[anchor] != nil {
			target = in[anchor]
		}
		targets = append(targets, target)
	}
	if s.Ref != nil {
		targets = append(targets, s.Ref)
	}
	if s.RecursiveRef != nil {
		follow(s.RecursiveRef, recursiveAnchor, s.RecursiveRef.RecursiveAnchor)
	}
	if ref := s.DynamicRef; ref != nil {
		follow(ref.Ref, ref.Anchor, ref.Ref.DynamicAnchor == ref.Anchor)
	}
	return targets
}

// Resources have the dynamic anchors of each schema with an ID, which the library does not export.
type resources struct {
	compiler *jsonschema.Compiler
	anchors  map[string]scope // by JSON Pointer
}

func findResources(compiler *jsonschema.Compiler, all []subschema) resources {
	r := resources{compiler, map[string]scope{"": {}}}
	for _, s := range all {
		if r.anchors[s.resource] == nil {
			r.anchors[s.resource] = scope{}
		}
		if s.keywords["$dynamicAnchor"] != nil || s.keywords["$recursiveAnchor"] != nil {
			r.anchors[s.resource].add(r.compile(schemaURL+"#"+url.PathEscape(s.pointer)), s.pointer == s.resource)
		}
	}
	return r
}

func (r resources) compile(location string) *jsonschema.Schema {
	s, err := r.compiler.Compile(location)
	if err != nil {
		stop(err)
	}
	return s
}

// enter returns the scope within s.
func (r resources) enter(outer scope, s *jsonschema.Schema) scope {
	inner := scope{}
	if file, fragment, _ := strings.Cut(s.Location, "#"); file == schemaURL {
		pointer, _ := url.PathUnescape(fragment) // the library escaped it
		for r.anchors[pointer] == nil {
			pointer = pointer[:strings.LastIndexByte(pointer, '/')]
		}
		maps.Copy(inner, r.anchors[pointer])
	} else { // one of the meta-schemas that the library holds, whose anchors are at their roots
		inner.add(r.compile(file), true)
	}
	maps.Copy(inner, outer)
	return inner
}
