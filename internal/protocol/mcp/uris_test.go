package mcp_test

import (
	"encoding/json"
	"strconv"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

func TestAResourceMayNotClimbOutOfWhatWasAuthorised(t *testing.T) {
	for uri, allowed := range map[string]bool{
		"file:///public/a..b/.c/...": true, "file:///public/{name}": true, "bank://报告/a . b?c=.#.": true,
		"file:///public/../secret": false, "file:///public/%2E%2e/secret": false, `file:///public/..\secret`: false,
		"file:///public/..%2Fsecret": false, "file:///public/.\t./secret": false, "file:///./secret": false,
		"file:///public/..": false, "file:///public/..?a": false, "file:///public/.. ": false,
	} {
		quoted := strconv.Quote(uri)
		for method, params := range map[string]map[string]json.RawMessage{
			"resources/read":       {"uri": []byte(quoted)},
			"subscriptions/listen": {"notifications": []byte(`{"resourceSubscriptions":["a:b",` + quoted + `]}`)},
			"completion/complete":  {"ref": []byte(`{"type":"ref/resource","uri":` + quoted + `}`)},
		} {
			header, body := mcp.Request(method, params)
			if _, fault := (mcp.Protocol{}).Decode(call.Request{Method: "POST", Header: header, Body: body}); (fault == nil) != allowed {
				t.Errorf("%s %s: got %v", method, quoted, fault)
			}
		}
	}
}
