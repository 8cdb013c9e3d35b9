package adapter_test

import (
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

func rpc(method, params string) string {
	return `{"jsonrpc":"2.0","id":"r","method":"` + method + `","params":` + params + `}`
}

func TestJSONRPCClientSeesOneStreamWhereverItIsCut(t *testing.T) {
	for method, want := range map[string][]string{
		"SendStreamingMessage": story,
		"message/stream": {
			`{"kind":"task","id":"t","contextId":"c-t","status":{"state":"working"}}`,
			`{"kind":"artifact-update","taskId":"t","artifact":{"artifactId":"a","parts":[{"kind":"text","text":"a"}]},"append":true}`,
			`{"kind":"artifact-update","taskId":"t","artifact":{"artifactId":"a","parts":[{"kind":"text","text":"b"}]},"append":true}`,
			`{"kind":"status-update","taskId":"t","status":{"state":"completed"},"final":true}`,
		},
	} {
		for _, tenths := range []int{0, 4, 7, 9} {
			var tries atomic.Int64
			p := start(t, answering("text/event-stream", "data: "+strings.Join(story, "\n\ndata: ")+"\n\n"), testbed.Options{}, meddling(func(_ *http.Response, body string) string {
				if tries.Add(1) == 1 {
					return body[:len(body)*tenths/10]
				}
				return body
			}))
			_, got, err := p.fetch("POST", "/a2a", rpc(method, message))
			got = regexp.MustCompile(`id: \w+-\d\ndata: {"jsonrpc":"2.0","id":"r","result":(.*)}\n\n`).ReplaceAllString(got, "$1")
			if got != strings.Join(want, "") || err != nil || p.gateway.Forwarded.Load() != 1 || tries.Load() != 2 {
				t.Errorf("%s, cut at %d/10: got %s, %v, after %d calls", method, tenths, got, err, p.gateway.Forwarded.Load())
			}
		}
	}
}

func TestJSONRPCClientIsToldOfAFailedCheck(t *testing.T) {
	_, got, _ := startBank(t, false, replacing("500000", "999999")).fetch("POST", "/a2a", rpc("message/stream", `{"message":{"messageId":"m","role":"user","parts":[{"text":""}]}}`))
	if !regexp.MustCompile(`event: error\ndata: {"jsonrpc":"2.0","id":"r","error":.*BROKEN_CHAIN.*\n\n$`).MatchString(got) || strings.Contains(got, "999999") {
		t.Errorf("got %s", got)
	}
}

func TestWhatAJSONRPCClientIsRefused(t *testing.T) {
	p := startBank(t, false)
	for _, c := range []struct{ version, body, want string }{
		{"", "{", "-32700"},
		{"", "[" + rpc("GetTask", `{"id":"t"}`) + "]", "-32600"},
		{"", rpc("tasks/list", "{}"), "-32601"},
		{"", rpc("tasks/get", "{}"), "-32602"},
		{"", rpc("tasks/get", `{"id":"t"}`), "-32001"},
		{"", rpc("tasks/send", "{}"), "-32009.*before A2A 0.2.*JSON-RPC of A2A 1.0 or 0.3"},
		{"2.0", rpc("GetTask", "{}"), "-32009.*2.0.*JSON-RPC of A2A 1.0 or 0.3"},
		{"0.3", rpc("GetTask", "{}"), "-32009.*states A2A 0.3 with a method of 1.0"},
		{"", rpc("tasks/pushNotificationConfig/set", "{}"), "-32003"},
		{"", rpc("message/send", `{"message":{},"configuration":{"pushNotificationConfig":{}}}`), "-32003"},
		{"", rpc("message/send", `{"message":{"task_id":"t"}}`), "-32602"},
		{"", rpc("message/send", `{"message":{"taskId":"t"}}`), "-32001"},
		{"", rpc("message/send", `{"message":{"parts":[{"kind":"file","file":{"uri":"http://files.invalid/"}}]}}`), "URL_NOT_ALLOWED"},
		{"", rpc("ListTasks", `{"pageSize":1,"page_size":2}`), "-32602"},
	} {
		response, got, _ := p.fetch("POST", "/a2a", c.body, "A2A-Version", c.version)
		if response.StatusCode != 200 || !regexp.MustCompile(c.want).MatchString(got) || p.gateway.Forwarded.Load() != 0 {
			t.Errorf("%s: got %d %s", c.body, response.StatusCode, got)
		}
	}
}

func TestCardServesEveryVersion(t *testing.T) {
	const older = `{"name":"n","url":"http://inside.invalid/a2a","protocolVersion":"0.3.0","capabilities":{},"supportsAuthenticatedExtendedCard":true,` +
		`"securitySchemes":{"key":{"type":"apiKey","in":"header","name":"K"}},"security":[{"key":[]}]}`
	agent := testbed.RPCAgent{Card: older, CardPath: call.CardPath, Path: "/a2a", Results: func(string, []byte) []string { return []string{older} }}
	p := start(t, agent.ServeHTTP, testbed.Options{Probed: true})

	card := testkit.Must(agentcard.NewResolver(new(http.Client)).Resolve(t.Context(), p.url))
	if key, _ := card.SecuritySchemes["key"].(a2a.APIKeySecurityScheme); key.Location != "header" || !card.Capabilities.ExtendedAgentCard || len(card.SecurityRequirements) != 1 {
		t.Errorf("a client of 1.0 read %+v", card)
	}
	_, public, _ := p.fetch("GET", call.CardPath, "", "A2A-Version", "0.3")
	_, extended, _ := p.fetch("POST", "/a2a", `{"jsonrpc":"2.0","id":1,"method":"agent/getAuthenticatedExtendedCard"}`)
	_, current, _ := p.fetch("GET", call.CardPath, "", "A2A-Version", "1.0")
	for _, member := range []string{`"url":"` + p.url + `/a2a/"}}?$`, `"preferredTransport":"JSONRPC"`, `"in":"header"`, `"type":"apiKey"`, `"security":\[{"key":\[]}]`} {
		has := regexp.MustCompile(member).MatchString
		if !has(public) || !has(extended) || has(current) {
			t.Errorf("%s is wanted only in the first two:\n%s\n%s\n%s", member, public, extended, current)
		}
	}
}

func TestMessageIDIsAKeyUnlessItIsIgnored(t *testing.T) {
	for ignored, want := range map[bool]int64{false: 1, true: 2} {
		p := start(t, answering("application/json", `{"message":{}}`), testbed.Options{}, func(c *adapter.Config) { c.IgnoreMessageIDs = ignored })
		for range 2 {
			_, _, _ = p.fetch("POST", "/a2a", rpc("message/send", message))
		}
		if got := p.gateway.Forwarded.Load(); got != want {
			t.Errorf("ignored %t: the agent got %d messages", ignored, got)
		}
	}
}
