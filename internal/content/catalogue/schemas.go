package catalogue

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/qifeng-gateway/qifeng/internal/content/schema"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

// CodeTooComplex refuses arguments that could not be checked within the budget.
const CodeTooComplex = "too_complex"

type schemas struct {
	input, output *schema.Schema // output may be nil
	mirrors       mcp.Mirrors
}

// keptCompiled bounds the tools whose schemas are at hand. Most of a large catalogue is never called.
const keptCompiled = 2048

var compiled, _ = lru.New[fingerprint, func() (*schemas, error)](keptCompiled)

// schemas compiles them on first use. They outlast a new reading of the pins.
func (p *Pin) schemas() (*schemas, error) {
	get, atHand := compiled.Get(p.text.print)
	if !atHand {
		get = sync.OnceValues(func() (*schemas, error) {
			s := new(schemas)
			return s, s.compile(p.Definition())
		})
		compiled.Add(p.text.print, get)
	}
	return get()
}

func (s *schemas) compile(definition []byte) error {
	texts, err := jsonscan.Pick(definition, "inputSchema", "outputSchema")
	if err != nil {
		return err
	} else if texts[0] == nil {
		return errors.New("it has no inputSchema")
	}
	if s.input, err = schema.Compile(texts[0]); err == nil {
		s.mirrors, err = mcp.ReadMirrors(texts[0])
	}
	if err != nil {
		return fmt.Errorf("inputSchema: %w", err)
	}
	if texts[1] != nil {
		if s.output, err = schema.Compile(texts[1]); err != nil {
			return fmt.Errorf("outputSchema: %w", err)
		}
	}
	return nil
}

// CheckArguments holds a call to the input schema, and its headers to the arguments that they mirror.
func (p *Pin) CheckArguments(ctx context.Context, c *call.Call) *call.Fault {
	s, err := p.schemas()
	if err != nil {
		return call.Unavailable("this tool's pinned schema", err)
	}
	arguments := c.Operation.Arguments
	if len(arguments) == 0 {
		arguments = []byte("{}")
	}
	if fault := s.mirrors.Check(c.Header, arguments); fault != nil {
		return fault
	}
	switch err := s.input.CheckSpelt(ctx, "arguments", arguments); {
	case err == nil:
		return nil
	case errors.As(err, new(*schema.Violation)):
		return call.Faultf(http.StatusBadRequest, mcp.CodeBadArguments, "%v", err)
	case errors.Is(err, schema.ErrBudget):
		return call.Faultf(http.StatusBadRequest, CodeTooComplex, "the arguments are too complex to hold to the pinned schema: %v", err)
	default: // the caller has left
		return call.Unavailable("the check of the arguments", err)
	}
}

// CheckResult holds a tool's result to the output schema, unless it is an error or not yet the result.
// If ctx ends first, it returns that error.
func (p *Pin) CheckResult(ctx context.Context, result []byte) error {
	s, err := p.schemas()
	if err != nil || s.output == nil || result == nil {
		return err
	}
	members, err := jsonscan.Pick(result, "resultType", "isError", "structuredContent")
	if err != nil {
		return err
	}
	switch kind, failed, structured := string(jsonscan.Text(members[0])), string(members[1]) == "true", members[2]; {
	case failed: // the schema describes a success
		return nil
	case structured != nil:
		return s.output.Check(ctx, "structuredContent", structured)
	case kind == "task" || kind == "input_required":
		return nil
	}
	return errors.New("the result lacks the structuredContent that the pinned schema asks for")
}
