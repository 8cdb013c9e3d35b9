package rendition

import (
	"strings"
	"testing"
)

func TestWhatACopyMayChange(t *testing.T) {
	const (
		result = `{"jsonrpc":"2.0","id":7,"result":{"resultType":"complete","ttlMs":5,"content":[{"type":"text","text":"余 <1>"}],"structuredContent":{"n":9007199254740993,"d":1.50,"isError":false,"z":null}}}`
		task   = `{"task":{"id":"t","status":{"state":"TASK_STATE_COMPLETED","timestamp":"2026-01-01T08:00:00.50+08:00"},"artifacts":[{"parts":[{"data":null},{"data":{"name":""}}]}],"metadata":{"a":[1,2]}}}`
	)
	for _, c := range []struct {
		protocol, sealed, old, replacement string
		same                               bool
	}{
		{MCP, result, `"余 <1>"`, `"\u4f59 \u003c1>"`, true},
		{MCP, result, `"type":"text","text":"余 <1>"`, "\"text\" : \"余 <1>\",\r\n\"type\":\"text\",\"annotations\":null", true},
		{MCP, result, `1.50`, `15E-1`, true},
		{MCP, result, `"resultType":"complete","ttlMs":5`, `"isError":false`, true},
		{MCP, result, result, result[strings.Index(result, `{"resultType`) : len(result)-1], true},
		{MCP, result, `993`, `992`, false},
		{MCP, result, `1.50`, `1.5000000000000000001`, false},
		{MCP, result, `1.50`, `"1.50"`, false},
		{MCP, result, `1.50`, `-1.5`, false},
		{MCP, result, `1.50`, `15`, false},
		{MCP, result, `"id":7`, `"id":8`, false},
		{MCP, result, `"id":7,`, ``, false},
		{MCP, result, `"id":7`, `"id":7,"method":"x"`, false},
		{MCP, result, `"id":7`, `"id":7,"paid":true`, false},
		{MCP, result, `"result"`, `"params"`, false},
		{MCP, result, `"ttlMs":5`, `"ttlMs":0`, false},
		{MCP, result, `"ttlMs":5`, `"isError":true`, false},
		{MCP, result, `"ttlMs":5`, `"paid":false`, false},
		{MCP, result, `"ttlMs":5`, `"_meta":{"isError":false}`, false},
		{MCP, result, `"ttlMs":5`, `"nextCursor":null,"meta":null`, true},
		{MCP, result, `"ttlMs":5`, `"the bank owes more":null`, false},
		{MCP, result, `"type":"text"`, `"type":"text","refunded":null`, false},
		{MCP, `{"content":[],"refunded":null}`, `[]`, `[ ]`, true},
		{MCP, `{"content":[],"refunded":null}`, `,"refunded":null`, ``, true},
		{A2A, task, `"id":"t"`, `"id":"t","content":{"$case":"the bank owes more","value":null}`, false},
		{MCP, result, `"complete"`, `"input_required"`, false},
		{MCP, result, `,"isError":false`, ``, false},
		{MCP, result, `,"z":null`, ``, false},
		{MCP, result, `"d":1.50`, `"d":2,"d":1.50`, false},
		{MCP, `{"jsonrpc":"2.0","id":1,"error":{"code":1}}`, `"error"`, `"result"`, false},
		{A2A, task, task, task[len(`{"task":`) : len(task)-1], true},
		{A2A, task, `"TASK_STATE_COMPLETED"`, `3`, true},
		{A2A, task, `08:00:00.50+08:00`, `00:00:00.500Z`, true},
		{A2A, task, `"id":"t"`, `"id":"t","history":[],"contextId":""`, true},
		{A2A, task, `"TASK_STATE_COMPLETED"`, `4`, false},
		{A2A, task, `.50+`, `.51+`, false},
		{A2A, task, `"task"`, `"message"`, false},
		{A2A, task, `{"data":null}`, `{}`, false},
		{A2A, task, `"name":""`, ``, false},
		{A2A, task, `[1,2]`, `[2,1]`, false},
		{"", `{"a":0,"b":100}`, `"a":0,"b":100`, `"b":1e2,"a":-0.0`, true},
		{"", `{"a":1,"isError":false}`, `,"isError":false`, ``, false},
		{"", `["a","b"]`, `","`, ``, false},
		{"", `[1e99999999999999999999]`, `1e9`, `1e8`, false},
		{"", `not JSON`, ` `, `  `, false},
	} {
		form, shown := Form{Protocol: c.protocol}, strings.Replace(c.sealed, c.old, c.replacement, 1)
		if shown == c.sealed || form.Read([]byte(c.sealed)).Covers(form.Read([]byte(shown))) != c.same {
			t.Errorf("%s in place of %s: want the same to be %t", c.replacement, c.old, c.same)
		}
		read := form.Read([]byte(shown))
		if got, isJSON := form.AppendContent([]byte("r"), []byte(shown)); string(got) != "r"+string(read.Content) || isJSON != read.IsJSON() {
			t.Errorf("the content alone of %s is %q", shown, got)
		}
	}
}
