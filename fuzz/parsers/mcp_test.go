package parsers

import (
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

// laxParams are filled by encoding/json, which takes a name in any case, and the last of repeated ones.
type laxParams struct {
	Name, URI, TaskID, RequestState string
	Arguments, InputResponses       json.RawMessage
	Notifications                   struct{ TaskIDs, ResourceSubscriptions []string }
	Meta                            struct {
		Version string `json:"io.modelcontextprotocol/protocolVersion"`
	} `json:"_meta"`
}

const mcpRevision = "2026-07-28"

func FuzzMCPRequest(f *testing.F) {
	const meta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"` + mcpRevision +
		`","io.modelcontextprotocol/clientCapabilities":{"extensions":{"io.modelcontextprotocol/tasks":{}}}}`
	for _, seed := range []string{
		`"id":1,"method":"tools/call","params":{"name":"pay","arguments":{"n":1},"requestState":"s","inputResponses":{},`,
		`"id":"\u0061","method":"resources/read","params":{"uri":"bank://账户",`,
		`"id":-20,"method":"tasks/cancel","params":{"taskId":"t",`,
		`"id":3,"method":"subscriptions/listen","params":{"notifications":{"taskIds":["t"],"resourceSubscriptions":["r"]},`,
		`"id":4,"method":"tools/call","params":{"name":"read","Name":"pay",`,
		`"method":"notifications/cancelled","params":{"requestId":1,`,
	} {
		f.Add([]byte(`{"jsonrpc":"2.0",` + seed + meta + `}}`))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		// The headers are made to fit the gateway's own reading, since only that can be accepted.
		var protocol mcp.Protocol
		request := call.Request{Method: http.MethodPost, Header: map[string]string{"mcp-protocol-version": mcpRevision}, Body: body}
		op, _ := protocol.Decode(request)
		request.Header["mcp-method"], request.Header["mcp-name"] = op.Name, "=?base64?"+base64Of(op.Resource)+"?="
		op, fault := protocol.Decode(request)
		if fault != nil {
			if answer := protocol.ErrorBody(op, fault); !hasOneReading(answer) {
				t.Fatalf("the refusal is %s", answer)
			}
			return
		}

		var lax struct {
			Method string
			Params laxParams
		}
		if !hasOneReading(body) {
			t.Fatal("it is accepted, and has no single reading")
		}
		_ = json.Unmarshal(body, &lax) // a member that its method ignores may have any type
		p := lax.Params
		resource := map[string]string{
			mcp.CallTool: p.Name, "prompts/get": p.Name, "resources/read": p.URI, "tasks/get": p.TaskID, mcp.UpdateTask: p.TaskID, "tasks/cancel": p.TaskID,
		}[lax.Method]
		switch {
		case op.Name != lax.Method, op.Resource != resource, op.RPCID != nil && p.Meta.Version != mcpRevision,
			op.Round != nil && (op.Round.State != p.RequestState || !reflect.DeepEqual(decode(op.Arguments), decode(p.Arguments)) ||
				op.Round.Continues != (p.RequestState != "" || decode(p.InputResponses) != nil)),
			op.Name == mcp.Listen && (!slices.Equal(op.Tasks, p.Notifications.TaskIDs) || !slices.Equal(op.Subscribes, p.Notifications.ResourceSubscriptions)):
			t.Fatalf("the gateway reads %+v, and encoding/json %+v", op, lax)
		}

		message, err := jsonrpc.DecodeMessage(body)
		if err != nil {
			return // the server will refuse it
		}
		official, ok := message.(*jsonrpc.Request)
		var params laxParams
		if _ = json.Unmarshal(official.Params, &params); !ok || official.Method != op.Name || official.IsCall() != (op.RPCID != nil) || !reflect.DeepEqual(params, p) {
			t.Fatalf("the gateway reads %+v, and the official server %+v", op, message)
		}
		// A response that the gateway did not know for one would pass unchecked.
		response := must(jsonrpc.EncodeMessage(&jsonrpc.Response{ID: official.ID, Result: []byte("{}")}))
		if official.IsCall() && !mcp.Answers(response, op.RPCID) {
			t.Fatalf("%s is not taken for the response to request %s", response, op.RPCID)
		}
	})
}
