package schema

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// maxNodes lets a node's ID be small in the memo.
const maxNodes = math.MaxUint16

// A node is a subschema in one form for all drafts. It leaves out what asserts nothing,
// such as format and the content keywords.
type node struct {
	id       uint16
	location string

	never          bool
	kinds          kind // any, if it is empty
	constant, enum *choices

	allOf, anyOf, oneOf             []*node // allOf begins with the references
	not, condition, then, otherwise *node

	minimum, maximum, exclusiveMinimum, exclusiveMaximum, multipleOf *figure

	length  bounds
	pattern *pattern

	itemCount, containsCount          bounds
	uniqueItems                       bool
	prefixItems                       []*node
	items, contains, unevaluatedItems *node
	containsEvaluates                 bool

	propertyCount                                              bounds
	required                                                   names
	properties                                                 map[string]*node
	byFold                                                     map[string]string // the properties' names
	tagged                                                     bool              // a property is a tag
	patternProperties                                          []patternProperty
	additionalProperties, unevaluatedProperties, propertyNames *node
	dependentRequired                                          map[string]names
	dependentSchemas                                           map[string][]*node
}

type names map[string]bool

func (set names) with(more []string) names {
	if set == nil && len(more) > 0 {
		set = names{}
	}
	for _, name := range more {
		set[name] = true
	}
	return set
}

type patternProperty struct {
	*pattern
	node *node
}

type bounds struct{ least, most int }

var unbounded = bounds{0, math.MaxInt}

func (b bounds) narrowed(least, most *int) bounds {
	if least != nil {
		b.least = *least
	}
	if most != nil {
		b.most = *most
	}
	return b
}

// isTag reports whether a node allows one value, as the property does that tells a union's alternatives apart.
func (n *node) isTag() bool {
	return n != nil && (n.constant != nil || n.enum != nil && len(n.enum.stated) == 1)
}

// A builder makes a node of each of the library's schemas, in each dynamic scope that reaches it.
type builder struct {
	Schema
	resources
	built map[scoped]*node
}

type scoped struct {
	schema *jsonschema.Schema
	scope  string
}

func build(compiler *jsonschema.Compiler, all []subschema) (_ *Schema, err error) {
	root, err := compiler.Compile(schemaURL)
	if err != nil {
		return nil, err
	}
	defer recoverStop(&err)
	b := builder{resources: findResources(compiler, all), built: map[scoped]*node{}}
	b.node(root, nil)
	return &Schema{b.nodes, b.shared}, nil
}

func (b *builder) add(location string) *node {
	if len(b.nodes) == maxNodes {
		stop(fmt.Errorf("it has over %d subschemas", maxNodes))
	}
	n := &node{id: uint16(len(b.nodes)), location: location, length: unbounded, itemCount: unbounded, propertyCount: unbounded}
	b.nodes = append(b.nodes, n)
	return n
}

func (b *builder) node(s *jsonschema.Schema, in scope) *node {
	if s == nil {
		return nil
	}
	in = b.enter(in, s)
	key := scoped{s, in.String()}
	if n := b.built[key]; n != nil {
		b.shared = true
		return n
	}
	n := b.add(s.Location)
	b.built[key] = n
	n.never, n.allOf = s.Bool != nil && !*s.Bool, b.each(in.references(s), in)
	if s.Const != nil {
		n.constant = choicesOf(*s.Const)
	}
	if s.Ref != nil && s.DraftVersion < 2019 { // which has a reference stand alone
		return n
	}
	n.takeScalarRules(s)
	n.allOf, n.anyOf, n.oneOf = append(n.allOf, b.each(s.AllOf, in)...), b.each(s.AnyOf, in), b.each(s.OneOf, in)
	n.not, n.condition, n.then, n.otherwise = b.node(s.Not, in), b.node(s.If, in), b.node(s.Then, in), b.node(s.Else, in)
	b.takeArrayRules(n, s, in)
	b.takeObjectRules(n, s, in)
	b.takeDependents(n, s, in)
	return n
}

func (b *builder) each(schemas []*jsonschema.Schema, in scope) (nodes []*node) {
	for _, s := range schemas {
		nodes = append(nodes, b.node(s, in))
	}
	return nodes
}

// additional reads a keyword that the library keeps as either a schema or a boolean.
func (b *builder) additional(rule any, location string, in scope) *node {
	if allowed, ok := rule.(bool); ok {
		n := b.add(location)
		n.never = !allowed
		return n
	}
	s, _ := rule.(*jsonschema.Schema)
	return b.node(s, in)
}

func (n *node) takeScalarRules(s *jsonschema.Schema) {
	if s.Types != nil {
		for _, name := range s.Types.ToStrings() {
			n.kinds |= kindNames[name]
		}
	}
	if s.Enum != nil {
		n.enum = choicesOf(s.Enum.Values...)
	}
	n.minimum, n.exclusiveMinimum = figureOf(s.Minimum), figureOf(s.ExclusiveMinimum)
	n.maximum, n.exclusiveMaximum = figureOf(s.Maximum), figureOf(s.ExclusiveMaximum)
	n.multipleOf, n.length = figureOf(s.MultipleOf), unbounded.narrowed(s.MinLength, s.MaxLength)
	if s.Pattern != nil {
		n.pattern = s.Pattern.(*pattern)
	}
}

func (b *builder) takeArrayRules(n *node, s *jsonschema.Schema, in scope) {
	n.itemCount, n.uniqueItems = unbounded.narrowed(s.MinItems, s.MaxItems), s.UniqueItems
	switch items := s.Items.(type) {
	case *jsonschema.Schema:
		n.items = b.node(items, in)
	case []*jsonschema.Schema:
		n.prefixItems, n.items = b.each(items, in), b.additional(s.AdditionalItems, s.Location+"/additionalItems", in)
	default:
		n.prefixItems, n.items = b.each(s.PrefixItems, in), b.node(s.Items2020, in)
	}
	n.contains, n.containsCount = b.node(s.Contains, in), bounds{1, math.MaxInt}.narrowed(s.MinContains, s.MaxContains)
	n.unevaluatedItems, n.containsEvaluates = b.node(s.UnevaluatedItems, in), s.DraftVersion >= 2020
}

func (b *builder) takeObjectRules(n *node, s *jsonschema.Schema, in scope) {
	n.propertyCount, n.required = unbounded.narrowed(s.MinProperties, s.MaxProperties), n.required.with(s.Required)
	if len(s.Properties) > 0 {
		n.properties, n.byFold = map[string]*node{}, map[string]string{}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		property := b.node(s.Properties[name], in)
		n.properties[name], n.byFold[string(appendFold(nil, []byte(name)))] = property, name
		n.tagged = n.tagged || property.isTag()
	}
	for _, p := range slices.SortedFunc(maps.Keys(s.PatternProperties), comparePatterns) {
		n.patternProperties = append(n.patternProperties, patternProperty{p.(*pattern), b.node(s.PatternProperties[p], in)})
	}
	n.additionalProperties = b.additional(s.AdditionalProperties, s.Location+"/additionalProperties", in)
	n.unevaluatedProperties, n.propertyNames = b.node(s.UnevaluatedProperties, in), b.node(s.PropertyNames, in)
}

func (b *builder) takeDependents(n *node, s *jsonschema.Schema, in scope) {
	if len(s.Dependencies)+len(s.DependentRequired)+len(s.DependentSchemas) == 0 {
		return
	}
	n.dependentRequired, n.dependentSchemas = map[string]names{}, map[string][]*node{}
	take := func(name string, dependent any) {
		if required, ok := dependent.([]string); ok {
			n.dependentRequired[name] = n.dependentRequired[name].with(required)
		} else {
			n.dependentSchemas[name] = append(n.dependentSchemas[name], b.node(dependent.(*jsonschema.Schema), in))
		}
	}
	for name, dependent := range s.Dependencies {
		take(name, dependent)
	}
	for name, required := range s.DependentRequired {
		take(name, required)
	}
	for name, dependent := range s.DependentSchemas {
		take(name, dependent)
	}
}
