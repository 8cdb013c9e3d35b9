package mcp_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const markedSchema = `{"type":"object","properties":{
	"city":{"type":"string","x-mcp-header":"City"},
	"x-mcp-header":{"type":"object","default":{"x-mcp-header":1}},
	"page":{"properties":{"size":{"type":"integer","x-mcp-header":"Size"},"all":{"type":"boolean","x-mcp-header":"All"}}}}}`

func TestMirrorsMustEqualTheirArguments(t *testing.T) {
	mirrors := testkit.Must(mcp.ReadMirrors([]byte(markedSchema)))
	for _, c := range []struct {
		arguments, header, value string
		passes                   bool
	}{
		{`{}`, "other", "x", true},
		{`{"city":null}`, "other", "x", true},
		{`{"city":""}`, "city", "", true},
		{`{"city":"Z\u00fcrich"}`, "city", "=?base64?WsO8cmljaA==?=", true},
		{`{"city":"=?base64?x"}`, "city", "=?base64?x", true},
		{`{"page":{"size":4.2e1}}`, "size", "42.0", true},
		{`{"page":{"all":false}}`, "all", "false", true},

		{`{"city":"a"}`, "other", "a", false},
		{`{"city":"a"}`, "city", "A", false},
		{`{"other":"a"}`, "city", "a", false},
		{`{"city":null}`, "city", "null", false},
		{`{"city":"42"}`, "city", "42.0", false},
		{`{"city":"Zürich"}`, "city", "Zürich", false},
		{`{"city":"Zürich"}`, "city", "=?base64?WsO8cmljaA?=", false},
		{`{"city":"=?base64?YQ==?="}`, "city", "=?base64?YQ==?=", false},
		{`{"page":{"size":16}}`, "size", "0x1p4", false},
		{`{"page":{"size":9007199254740993}}`, "size", "9007199254740992", false},
		{`{"page":{"all":true}}`, "all", "True", false},
	} {
		if fault := mirrors.Check(map[string]string{"mcp-param-" + c.header: c.value}, []byte(c.arguments)); (fault == nil) != c.passes {
			t.Errorf("%+v: got %v", c, fault)
		}
	}
}

func TestMisplacedMarksAreRefused(t *testing.T) {
	const mark = `{"type":"string","x-mcp-header":"A"}`
	for schema, cause := range map[string]string{
		mark: "alone",
		`{"properties":{"a":{"items":` + mark + `}}}`:                              "alone",
		`{"anyOf":[{"properties":{"a":` + mark + `}}]}`:                            "alone",
		`{"$defs":{"a":` + mark + `}}`:                                             "alone",
		`{"properties":{"a":` + mark + `,"b":` + strings.ToLower(mark) + `}}`:      "two properties",
		`{"properties":{"a":{"type":"string","x-mcp-header":"A B"}}}`:              "not a header name",
		`{"properties":{"a":{"type":["string","null"],"x-mcp-header":"Account"}}}`: "to be a string",
	} {
		if _, err := mcp.ReadMirrors([]byte(schema)); !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%s: got %v", schema, err)
		}
	}
}
