package mcp

import (
	"encoding/json"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// The gateway's own tools, on a route with search.
const (
	SearchTools = "search_tools"
	CallByName  = "call_tool"
)

// IsSearchTool reports whether a name is one of those two.
func IsSearchTool(name string) bool { return name == SearchTools || name == CallByName }

// SearchItems are their definitions. CallByName has no output schema, since its result is another tool's.
var SearchItems = []Item{
	{SearchTools, json.RawMessage(`{
		"name": "search_tools", "title": "Search for tools",
		"description": "Find the tools for a task. Most tools are not listed, so search before you decide that something cannot be done. Say what the user wants, in Chinese or English. The result has whole definitions, best first. Use one through call_tool. 先用本工具搜索可用的工具，再用 call_tool 调用。",
		"inputSchema": {"type": "object", "required": ["query"], "additionalProperties": false, "properties": {
			"query": {"type": "string", "description": "What you want to do, in plain words. It may ask for several things."},
			"limit": {"type": "integer", "minimum": 1, "maximum": 50, "default": 15, "description": "The most tools to return."}}},
		"outputSchema": {"type": "object", "required": ["tools"], "properties": {
			"tools": {"type": "array", "items": {"type": "object"}, "description": "The definitions, best first."},
			"notices": {"type": "array", "items": {"type": "string"}, "description": "What this search had to do without, if anything."}}},
		"annotations": {"readOnlyHint": true, "openWorldHint": false}}`)},
	{CallByName, json.RawMessage(`{
		"name": "call_tool", "title": "Call a tool",
		"description": "Call a tool that search_tools returned, with the arguments that its inputSchema asks for. The result is that tool's. 调用 search_tools 找到的工具。",
		"inputSchema": {"type": "object", "required": ["name"], "additionalProperties": false, "properties": {
			"name": {"type": "string", "description": "The tool's exact name."},
			"arguments": {"type": "object", "additionalProperties": true, "description": "The tool's own arguments."}}}}`)},
}

// BadArguments is a tool's error, which a model can learn from.
func BadArguments(format string, args ...any) *call.Fault {
	return ForModel(call.Faultf(http.StatusBadRequest, CodeBadArguments, format, args...))
}

// takeOnly returns the two arguments of one of the gateway's tools, and refuses any other.
func takeOnly(op *call.Operation, tool, first, second string) ([][]byte, *call.Fault) {
	values, err := jsonscan.Pick(op.Arguments, first, second)
	others := err != nil
	for name := range jsonscan.Members(op.Arguments) {
		others = others || string(name) != first && string(name) != second
	}
	if others {
		return nil, BadArguments("%s takes only %q and %q", tool, first, second)
	}
	return values, nil
}

// NamedBy returns the tool that a call of CallByName asks for, or "" for any other call.
func NamedBy(op *call.Operation) string {
	if op.Tool != CallByName {
		return ""
	}
	return jsonscan.TextAt(op.Arguments, "name")
}

// Unwrap turns a call of CallByName into the request that would have called its tool directly.
// The name and the arguments keep their bytes, as does all else in the body.
func Unwrap(c *call.Call) (header map[string]string, body []byte, _ *call.Fault) {
	given, fault := takeOnly(&c.Operation, CallByName, "name", "arguments")
	switch name := NamedBy(&c.Operation); {
	case fault != nil:
		return nil, nil, fault
	case name == "" || name == CallByName:
		return nil, nil, BadArguments("name must be that of a tool which %s returned", SearchTools)
	case given[1] != nil && given[1][0] != '{':
		return nil, nil, BadArguments("arguments must be a JSON object, and not a text or a list")
	default:
		header = maps.Clone(c.Header)
		maps.DeleteFunc(header, func(name, _ string) bool { return strings.HasPrefix(name, paramPrefix) }) // CallByName mirrors nothing
		header[nameHeader] = encodeHeader(name)
	}
	params := jsonscan.Get(c.Body, "params")
	return header, splice(c.Body, params, jsonscan.Rewrite(params, func(member, value []byte) []byte {
		if i := slices.Index([]string{"name", "arguments"}, string(member)); i >= 0 {
			return given[i]
		}
		return value
	})), nil
}

// WithMirrors returns a call's headers with those added that its tool wants and that were not sent, or nil if there
// are none. A client knows of them only for the tools in a list.
func WithMirrors(c *call.Call, definition []byte) map[string]string {
	if !jsonscan.MayHave(definition, mirrorKeyword) {
		return nil
	}
	mirrors, _ := ReadMirrors(jsonscan.Get(definition, "inputSchema")) // a pin's check refuses what cannot be read
	header := mirrors.headers(c.Operation.Arguments)
	maps.Copy(header, c.Header)
	return header
}

// AsSearch returns what a call of SearchTools asks for. It is a list of tools to every check.
func AsSearch(op *call.Operation) call.Operation {
	return call.Operation{Name: ListTools, Method: op.Method, RPCID: op.RPCID, Arguments: op.Arguments, Searches: true, AnswersWhole: true}
}

// ReadSearch returns the arguments of one. The limit is zero if none is given, and negative if it is no whole number above zero.
func ReadSearch(op *call.Operation) (query string, limit int, _ *call.Fault) {
	given, fault := takeOnly(op, SearchTools, "query", "limit")
	if fault != nil {
		return "", 0, fault
	} else if given[0] != nil && given[0][0] != '"' {
		return "", 0, BadArguments("query must be a text")
	}
	if n, err := strconv.ParseFloat(string(given[1]), 64); err == nil && n >= 1 && n <= math.MaxInt32 && n == math.Trunc(n) {
		limit = int(n)
	} else if given[1] != nil {
		limit = -1
	}
	return string(jsonscan.Text(given[0])), limit, nil
}

// Found turns the response to a list into that of SearchTools. The text repeats the structure, for clients that read only text.
func Found(id, listed []byte, notices []string) []byte {
	tools := jsonscan.Get(listed, "result", "tools")
	if len(tools) == 0 || tools[0] != '[' { // a guard's rule has taken the list itself
		tools = []byte("[]")
	}
	found := slices.Concat([]byte(`{"tools":`), tools, []byte("}"))
	if len(notices) > 0 {
		said, _ := json.Marshal(notices) // texts cannot fail
		found = with(found, "notices", said)
	}
	return Respond(id, slices.Concat([]byte(`{"resultType":"complete","content":[{"type":"text","text":`), jsonscan.Quote(string(found)), []byte(`}],"structuredContent":`), found, []byte("}")))
}
