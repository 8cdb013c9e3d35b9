package schema

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// A Violation says where a text breaks its schema, and how. It is for a model to act on and
// for the log to keep, so it has the schema's own names and figures, and nothing from the text.
type Violation struct {
	// Place is as in arguments/legs/2/amount. A name that the schema does not declare there is "*".
	Place   string
	Problem string
}

func (v *Violation) Error() string { return v.Place + " " + v.Problem }

// A message shows so many characters of a place or a figure, and so many alternatives of a union.
const (
	maxShown        = 1000
	maxAlternatives = 8
)

type keyword uint8

const (
	kwFalse keyword = iota + 1
	kwType
	kwConst
	kwEnum
	kwMinimum
	kwMaximum
	kwExclusiveMinimum
	kwExclusiveMaximum
	kwMultipleOf
	kwMinLength
	kwMaxLength
	kwPattern
	kwMinItems
	kwMaxItems
	kwUniqueItems
	kwContains
	kwMaxContains
	kwMinProperties
	kwMaxProperties
	kwRequired
	kwDependentRequired
	kwAdditionalProperties
	kwAnyOf
	kwOneOf
	kwOnlyOneOf
	kwNot
)

// explain puts a failure in words. With alternatives, it goes on to say why each of a union's fails.
func (c *check) explain(f failure, alternatives bool) *Violation {
	n := c.nodes[f.node]
	location, _ := url.PathUnescape(strings.TrimPrefix(n.location, schemaURL)) // the library escaped it
	problem := "breaks the rule " + location + clip(c.rule(n, f))
	if alternatives && f.keyword == kwAnyOf {
		problem += c.explainEach(n.anyOf, f.at)
	} else if alternatives && f.keyword == kwOneOf {
		problem += c.explainEach(n.oneOf, f.at)
	}
	return &Violation{c.place(f.at), problem}
}

// explainEach leaves out the alternatives that were not meant, if there are others.
func (c *check) explainEach(alternatives []*node, v value) string {
	var meant, unmeant []failure
	for _, alternative := range alternatives {
		if f := c.evaluate(alternative, v, nil); f.unmeant {
			unmeant = append(unmeant, f)
		} else {
			meant = append(meant, f)
		}
	}
	if meant == nil {
		meant = unmeant
	}
	var reasons []string
	for _, f := range meant[:min(len(meant), maxAlternatives)] {
		reasons = append(reasons, c.explain(f, false).Error())
	}
	if len(meant) > maxAlternatives {
		reasons = append(reasons, "…")
	}
	return ": " + strings.Join(reasons, "; or ")
}

// rule returns the broken keyword, and what the schema states for it.
func (c *check) rule(n *node, f failure) string {
	switch f.keyword {
	case kwType:
		types := maps.Clone(kindNames)
		maps.DeleteFunc(types, func(_ string, k kind) bool { return n.kinds&k == 0 })
		return "/type " + strings.Join(slices.Sorted(maps.Keys(types)), " or ")
	case kwConst:
		return "/const " + quote(n.constant.stated[0])
	case kwEnum:
		return "/enum " + quote(n.enum.stated)
	case kwMinimum:
		return "/minimum " + n.minimum.text
	case kwMaximum:
		return "/maximum " + n.maximum.text
	case kwExclusiveMinimum:
		return "/exclusiveMinimum " + n.exclusiveMinimum.text
	case kwExclusiveMaximum:
		return "/exclusiveMaximum " + n.exclusiveMaximum.text
	case kwMultipleOf:
		return "/multipleOf " + n.multipleOf.text
	case kwMinLength:
		return fmt.Sprint("/minLength ", n.length.least)
	case kwMaxLength:
		return fmt.Sprint("/maxLength ", n.length.most)
	case kwPattern:
		return "/pattern " + n.pattern.source
	case kwMinItems:
		return fmt.Sprint("/minItems ", n.itemCount.least)
	case kwMaxItems:
		return fmt.Sprint("/maxItems ", n.itemCount.most)
	case kwUniqueItems:
		return "/uniqueItems, as two items are equal"
	case kwContains:
		return fmt.Sprintf("/contains, which at least %d of its items must fit", n.containsCount.least)
	case kwMaxContains:
		return fmt.Sprint("/maxContains ", n.containsCount.most)
	case kwMinProperties:
		return fmt.Sprint("/minProperties ", n.propertyCount.least)
	case kwMaxProperties:
		return fmt.Sprint("/maxProperties ", n.propertyCount.most)
	case kwRequired:
		return "/required " + c.missing(f.at, n.required) + ", which it lacks"
	case kwDependentRequired:
		return "/dependentRequired" + c.missingDependents(n, f.at)
	case kwAdditionalProperties:
		return "/additionalProperties, as it may have only " + n.allowed()
	case kwAnyOf:
		return "/anyOf, as it fits no alternative"
	case kwOneOf:
		return "/oneOf, as it fits no alternative"
	case kwOnlyOneOf:
		return "/oneOf, as it fits more than one alternative"
	case kwNot:
		return "/not, as it fits what is ruled out there"
	}
	return ", which allows nothing there"
}

func (c *check) missing(v value, required names) string {
	lacking := maps.Clone(required)
	for _, name := range c.children(v) {
		if text := c.read(c.scalar(name)); lacking[string(text)] {
			delete(lacking, string(text))
		}
	}
	return quote(slices.Sorted(maps.Keys(lacking)))
}

func (c *check) missingDependents(n *node, v value) string {
	for _, name := range c.children(v) {
		if required := n.dependentRequired[string(c.scalar(name))]; !c.hasAll(v, required) {
			return fmt.Sprintf(" %s, which it lacks beside %q", c.missing(v, required), c.scalar(name))
		}
	}
	return ""
}

func (n *node) allowed() string {
	allowed := "the members " + quote(append([]string{}, slices.Sorted(maps.Keys(n.properties))...))
	for _, p := range n.patternProperties {
		allowed += ", and those that match " + p.source
	}
	return allowed
}

// place returns the path to a value.
func (c *check) place(target value) string {
	path, rules := c.subject, c.rootParts()
	for v := top; v != target && len(path) <= maxShown*utf8.UTFMax; {
		i, child := c.childToward(v, target)
		switch {
		case c.kind(v) == array:
			path += "/" + strconv.Itoa(i)
		case child == target:
			return "a member's name in " + clip(path)
		case c.declares(rules, child):
			path += "/" + toPointer.Replace(string(c.scalar(child)))
		default:
			path += "/*"
		}
		if rules = c.partsBelow(rules, v, i, child); c.kind(v) == object {
			child++
		}
		v = child
	}
	return clip(path)
}

// childToward returns the item or the member of v that holds the target.
func (c *check) childToward(v, target value) (i int, child value) {
	for j, next := range c.children(v) {
		if c.spend(1); next > target {
			break
		}
		i, child = j, next
	}
	return i, child
}

func quote(stated any) string { return string(jsonscan.Encode(stated)) }

func clip(text string) string {
	if shown := fmt.Sprintf("%.*s", maxShown, text); shown != text {
		return shown + "…"
	}
	return text
}
