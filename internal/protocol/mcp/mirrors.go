package mcp

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

const (
	mirrorKeyword  = "x-mcp-header"
	maxSafeInteger = 1<<53 - 1
)

var headerToken = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")

// Mirrors are the arguments that a tool wants repeated in Mcp-Param-* headers.
// The zero value has none.
type Mirrors []mirror

type mirror struct {
	header string // in lower case
	path   []string
}

// ReadMirrors finds the x-mcp-header marks in a tool's input schema. It refuses
// those for which a client must drop the tool.
func ReadMirrors(inputSchema []byte) (mirrors Mirrors, err error) {
	var schema any
	if len(inputSchema) > 0 && json.Unmarshal(inputSchema, &schema) != nil {
		return nil, errors.New("the input schema is not JSON")
	}
	if err := mirrors.collect(schema, nil, true); err != nil {
		return nil, err
	}
	slices.SortFunc(mirrors, func(a, b mirror) int { return strings.Compare(a.header, b.header) })
	for i := 1; i < len(mirrors); i++ {
		if mirrors[i].header == mirrors[i-1].header {
			return nil, fmt.Errorf("%s gives two properties the header %s", mirrorKeyword, mirrors[i].header)
		}
	}
	return mirrors, nil
}

// collect walks a schema. It is direct while only "properties" led to it.
func (m *Mirrors) collect(schema any, path []string, direct bool) (err error) {
	if list, ok := schema.([]any); ok {
		for _, item := range list {
			err = errors.Join(err, m.collect(item, nil, false))
		}
	}
	keywords, _ := schema.(map[string]any)
	for keyword, value := range keywords {
		switch keyword {
		case mirrorKeyword:
			err = errors.Join(err, m.add(value, keywords["type"], path, direct))
		case "properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions":
			named, _ := value.(map[string]any)
			for name, below := range named {
				err = errors.Join(err, m.collect(below, append(path, name), direct && keyword == "properties"))
			}
		case "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "allOf", "anyOf", "oneOf", "not", "if", "then", "else",
			"additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema":
			err = errors.Join(err, m.collect(value, nil, false))
		}
	}
	return err
}

func (m *Mirrors) add(mark, kind any, path []string, direct bool) error {
	name, _ := mark.(string)
	switch {
	case !direct || len(path) == 0:
		return fmt.Errorf("%s must be on a property that is reached through \"properties\" alone", mirrorKeyword)
	case !headerToken.MatchString(name):
		return fmt.Errorf("%s of %q is not a header name", mirrorKeyword, strings.Join(path, "."))
	case kind != "string" && kind != "integer" && kind != "boolean":
		return fmt.Errorf("%s needs %q to be a string, an integer or a boolean", mirrorKeyword, strings.Join(path, "."))
	}
	*m = append(*m, mirror{paramPrefix + strings.ToLower(name), slices.Clone(path)})
	return nil
}

// Check requires a header for each marked argument that is given, equal to it,
// and none for the rest. The header has lower-case names.
func (m Mirrors) Check(header map[string]string, arguments []byte) *call.Fault {
	for _, mirror := range m {
		argument := jsonscan.Present(arguments, mirror.path...)
		value, sent := header[mirror.header]
		switch {
		case argument != nil && !sent:
			return mismatch("%s is missing", mirror.header)
		case sent && !slices.Contains(readings(value), scalarOf(argument)):
			return mismatch("%s does not equal its argument", mirror.header)
		}
	}
	return nil
}

// headers returns those that Check requires.
func (m Mirrors) headers(arguments []byte) map[string]string {
	header := map[string]string{}
	for _, mirror := range m {
		if value := scalarOf(jsonscan.Get(arguments, mirror.path...)); value != nil {
			header[mirror.header] = encodeHeader(fmt.Sprint(value))
		}
	}
	return header
}

// checkParams is what can be required without the schema: that each Mcp-Param-* equals some argument.
func checkParams(header map[string]string, arguments []byte) *call.Fault {
	unmatched, headersOf := map[string]bool{}, map[scalar][]string{}
	for name, value := range header {
		if strings.HasPrefix(name, paramPrefix) {
			unmatched[name] = true
			for _, reading := range readings(value) {
				headersOf[reading] = append(headersOf[reading], name)
			}
		}
	}
	if len(unmatched) == 0 {
		return nil
	}
	for argument := range jsonscan.Scalars(arguments) {
		value := scalarOf(argument)
		for _, name := range headersOf[value] {
			delete(unmatched, name)
		}
		if delete(headersOf, value); len(unmatched) == 0 {
			return nil
		}
	}
	return mismatch("%.80s does not decode, or equals no argument", slices.Min(slices.Collect(maps.Keys(unmatched))))
}

// A scalar is a value that a header can hold: a string for text and booleans, or an int64. Other values are nil.
type scalar any

func scalarOf(raw []byte) scalar {
	if text := jsonscan.Text(raw); text != nil {
		return string(text)
	}
	if word := string(raw); word == "true" || word == "false" {
		return word
	}
	return integerOf(string(raw))
}

func integerOf(text string) scalar {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || !json.Valid([]byte(text)) || n != math.Trunc(n) || math.Abs(n) > maxSafeInteger {
		return nil
	}
	return int64(n)
}

// readings returns the values that a header could stand for.
func readings(value string) []scalar {
	text, ok := decodeHeader(value)
	if !ok {
		return nil
	}
	if n := integerOf(text); n != nil {
		return []scalar{text, n}
	}
	return []scalar{text}
}
