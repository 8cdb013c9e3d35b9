package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// addRoute gives the gateway and the adapter a route to a target at the upstream. Its settings are YAML.
func (s *setup) addRoute(path, kind, target string, settings ...string) {
	entry := fmt.Sprintf("\nroutes:\n  - {path: %s, kind: %s", path, kind)
	s.edit("adapter.yaml", "\nroutes:\n", entry+"}\n")
	s.edit("gateway.yaml", "\nroutes:\n", fmt.Sprintf("%s, upstream: %q, %s}\n", entry, s.upstream+target, strings.Join(settings, ", ")))
}

// addColleague registers another service of the same partner, and returns what signs for it.
func (s *setup) addColleague() *config.Adapter {
	succeed(s.t, keyfile.Generate(s.path("colleague")))
	s.edit("gateway.yaml", "    services:\n", "    services:\n      - {name: colleague, signing_keys: [{public_key: colleague.pub.pem}], operations: ['*']}\n")
	colleague := *s.partner
	colleague.SigningKey.Software = testkit.Must(keyfile.Private(s.path("colleague.key.pem")))
	return &colleague
}

// open sends a request to the adapter, as an agent would. Its headers are names and values.
func (s *setup) open(method, target, body string, headers ...string) *http.Response {
	request := testkit.Must(http.NewRequestWithContext(s.t.Context(), method, "http://"+s.adapter+target, strings.NewReader(body)))
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	headers = append(testbed.MCPHeaders(body), headers...)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	return testkit.Must(http.DefaultTransport.RoundTrip(request))
}

// ask is open, and returns all of the answer.
func (s *setup) ask(method, target, body string, headers ...string) string {
	return answerOf(s.open(method, target, body, headers...))
}

// answerOf returns the status, a space and the whole body.
func answerOf(response *http.Response) string {
	defer func() { _ = response.Body.Close() }()
	return fmt.Sprint(response.StatusCode, " ", string(testkit.Must(io.ReadAll(response.Body))))
}

// has requires each of the parts in a text.
func has(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%.1000s\nlacks %s", got, part)
		}
	}
}

func calling(tool, arguments string) string {
	return testbed.MCP(1, "tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, arguments))
}
