package catalogue

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/mcp"
)

// Numbers are compared exactly, so their length and exponent bound the work.
const (
	maxNumber         = 400
	maxExponentDigits = 3
)

const schemaURL = "pinned:///schema"

type schemas struct {
	input, output *jsonschema.Schema // output may be nil
	mirrors       mcp.Mirrors
}

// Usable fails for a definition whose schemas cannot be enforced.
func (p *Pin) Usable() error {
	p.compileOnce.Do(func() { p.unusable = p.schemas.compile(p.Definition) })
	return p.unusable
}

func (s *schemas) compile(definition []byte) error {
	texts, err := jsonscan.Pick(definition, "inputSchema", "outputSchema")
	if err != nil {
		return err
	} else if texts[0] == nil {
		return errors.New("it has no inputSchema")
	}
	if s.input, err = compile(texts[0]); err == nil {
		s.mirrors, err = mcp.ReadMirrors(texts[0])
	}
	if err != nil {
		return fmt.Errorf("inputSchema: %w", err)
	}
	if texts[1] != nil {
		if s.output, err = compile(texts[1]); err != nil {
			return fmt.Errorf("outputSchema: %w", err)
		}
	}
	return nil
}

type noReferences struct{}

func (noReferences) Load(string) (any, error) {
	return nil, errors.New("a pinned schema may refer only to itself")
}

func compile(text []byte) (*jsonschema.Schema, error) {
	document, err := decode(text)
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(noReferences{}) // in place of one that reads files
	compiler.DefaultDraft(jsonschema.Draft2020)
	if err := compiler.AddResource(schemaURL, document); err != nil {
		return nil, err
	}
	return compiler.Compile(schemaURL)
}

func decode(text []byte) (any, error) {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, errors.New("it is not JSON")
	} else if holdsVastNumber(value) {
		return nil, fmt.Errorf("a number has over %d characters, or over %d digits in its exponent", maxNumber, maxExponentDigits)
	}
	return value, nil
}

func holdsVastNumber(value any) bool {
	switch value := value.(type) {
	case json.Number:
		_, exponent, _ := strings.Cut(strings.ToLower(string(value)), "e")
		return len(value) > maxNumber || len(strings.TrimLeft(exponent, "+-0")) > maxExponentDigits
	case []any:
		return slices.ContainsFunc(value, holdsVastNumber)
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(value)), holdsVastNumber)
	}
	return false
}

func validate(schema *jsonschema.Schema, text []byte) error {
	value, err := decode(text)
	if err != nil {
		return err
	}
	return check(schema, value)
}

func validateArguments(schema *jsonschema.Schema, text []byte) error {
	value, err := decode(text)
	if err != nil {
		return err
	}
	if name := misspelt(value, madeOf(schema)); name != "" {
		return fmt.Errorf("a member differs only in letter case from the pinned schema's %q", name)
	}
	return check(schema, value)
}

// check names a rule that is broken. The library's own message would quote the value.
func check(schema *jsonschema.Schema, value any) error {
	broken, ok := errors.AsType[*jsonschema.ValidationError](schema.Validate(value))
	if !ok {
		return nil
	}
	for len(broken.Causes) > 0 && len(broken.ErrorKind.KeywordPath()) == 0 {
		broken = broken.Causes[0]
	}
	_, place, _ := strings.Cut(broken.SchemaURL, "#")
	rule := strings.Join(append([]string{"#" + place}, broken.ErrorKind.KeywordPath()...), "/")
	if required, ok := broken.ErrorKind.(*kind.Required); ok {
		rule += fmt.Sprintf(" %q", required.Missing)
	}
	return fmt.Errorf("the pinned schema's rule %s is not met", rule)
}

// CheckArguments holds a call to the input schema, and its headers to the arguments that they mirror.
func (p *Pin) CheckArguments(c *call.Call) *call.Fault {
	if err := p.Usable(); err != nil {
		return call.Unavailable("this tool's pinned schema", err)
	}
	arguments := []byte(cmp.Or(string(c.Operation.Arguments), "{}"))
	if fault := p.schemas.mirrors.Check(c.Header, arguments); fault != nil {
		return fault
	}
	if err := validateArguments(p.schemas.input, arguments); err != nil {
		return call.Faultf(http.StatusBadRequest, mcp.CodeBadArguments, "arguments: %v", err)
	}
	return nil
}

// CheckResult holds a tool's result to the output schema, unless it is an error or not yet the result.
func (p *Pin) CheckResult(result []byte) error {
	if err := p.Usable(); err != nil || p.schemas.output == nil || result == nil {
		return err
	}
	members, err := jsonscan.Pick(result, "resultType", "isError", "structuredContent")
	if err != nil {
		return err
	}
	kind, failed, structured := string(jsonscan.Text(members[0])), string(members[1]) == "true", members[2]
	if structured == nil {
		if failed || kind == "task" || kind == "input_required" {
			return nil
		}
		return errors.New("the result lacks the structuredContent that the pinned schema asks for")
	}
	if err := validate(p.schemas.output, structured); err != nil {
		return fmt.Errorf("structuredContent: %w", err)
	}
	return nil
}

// ArgumentsAt is where a request has a tool's arguments.
var ArgumentsAt = call.Place{"params", "arguments"}
