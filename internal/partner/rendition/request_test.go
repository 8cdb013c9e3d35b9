package rendition

import (
	"net/http"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2arpc"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

func translated(f Form, body string) Signed {
	r := call.Request{Method: http.MethodPost, Path: "/", Header: map[string]string{"content-type": "application/json"}, Body: []byte(body)}
	if f.Protocol == MCP {
		message, _ := mcp.ReadLegacy(r)
		_, signed := message.Request(nil, "")
		return Signed{Body: signed}
	}
	c, _ := a2arpc.ReadCall("/a2a/", r)
	return Signed{c.Method, c.Target, c.Body}
}

func TestAllThatATranslationDropsIsNamed(t *testing.T) {
	const (
		send = `{"jsonrpc":"2.0","id":1,"method":"message/send","params":{"message":{"kind":"message","messageId":"m","taskId":null,"role":"user",` +
			`"parts":[{"kind":"data","data":{"a": {"b":null}}}]}}}`
		greet = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"capabilities":{"elicitation":{}},"clientInfo":{"name":"a","version":"1"}}}`
	)
	for _, c := range []struct{ protocol, request, old, replacement, want string }{
		{A2A, send, "", "", ""},
		{MCP, greet, "", "", ""},
		{A2A, send, `"m"`, `"m","limit":5`, "message.limit"},
		{A2A, send, `"m"`, `"m","do not pay":null`, "message.do not pay"},
		{A2A, send, `"id":1`, `"id":1,"note":"do not pay"`, "note"},
		{A2A, send, `"kind":"message"`, `"kind":"do not pay"`, "message.kind"},
		{MCP, greet, `"id":0`, `"id":0,"note":"do not pay"`, "note"},
		{MCP, greet, `{}`, `{"note":"do not pay"}`, "capabilities.elicitation.note"},
	} {
		form, body := Form{Protocol: c.protocol}, strings.Replace(c.request, c.old, c.replacement, 1)
		from, to := Request{Route: "/a2a/", Path: "/", Body: []byte(body)}, translated(form, body)
		if got := strings.Join(form.Unsigned(from), ","); !form.Leads(from, to) || got != c.want {
			t.Errorf("%s: got %q, want %q", c.replacement, got, c.want)
		}
	}
}
