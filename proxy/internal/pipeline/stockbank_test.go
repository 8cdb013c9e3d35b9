package pipeline_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const (
	publicRead = "    class: {level: A1, impact: L1}\n"
	stockMark  = "    stock_clients: true\n"
	stockTools = "catalogue:\n  - tools: [rates]\n" + publicRead + stockMark +
		"  - {tools: [hours], class: {level: A1, impact: L1}}\n" +
		"  - {tools: [balance], class: {level: A2, impact: L1}}\n" +
		"  - {tools: [pay], class: {level: A2, impact: L3}}\n"
)

// A stockBank has opened the tool "rates", and the routes /a2a/ and /http/.
type stockBank struct {
	gateway
	key       string
	last      atomic.Pointer[http.Request] // that the upstream got
	tasks     atomic.Int64
	cancelled atomic.Int64
}

func openPlainRoute(f testbed.Folder) {
	f.Edit(devsetup.GatewayFile, "    kind: http\n", "    kind: http\n"+publicRead+stockMark)
}

func startStockBank(t *testing.T, changes ...func(testbed.Folder)) *stockBank {
	b := &stockBank{key: identity.NewAPIKey()}
	b.gateway = start(t, b.serve, testbed.Options{Grace: time.Second, Files: func(f testbed.Folder) {
		f.Write("tools.yaml", stockTools)
		f.Edit(devsetup.GatewayFile, "        operations:", fmt.Sprintf("        api_keys: [{sm3: '%s'}]\n        operations:", identity.APIKeyOf(b.key).Digest))
		f.Edit(devsetup.GatewayFile, "    kind: mcp\n", "    kind: mcp\n"+publicRead+"    catalogue: {tools: tools.yaml}\n")
		f.Edit(devsetup.GatewayFile, "    kind: a2a\n", "    kind: a2a\n"+publicRead+stockMark)
		openPlainRoute(f)
		server := "http://" + testkit.Must(config.LoadGateway(f.Path(devsetup.GatewayFile))).Routes[0].Upstream.Host
		f.Edit(devsetup.GatewayFile, "\nroutes:\n", strings.ReplaceAll(`
routes:
  - {path: /unmarked/, kind: http, methods: [GET], upstream: SERVER/unmarked/, class: {level: A1, impact: L1}}
  - {path: /sealed/, kind: http, methods: [GET], upstream: SERVER/sealed/, class: {level: A1, impact: L1}, encrypt: true}
  - {path: /http/accounts/, kind: http, methods: [GET], upstream: SERVER/http/accounts/, class: {level: A2, impact: L1}}
  - {path: /staff/, kind: http, methods: [GET], upstream: SERVER/http/staff/, class: {level: A2, impact: L1}}
`, "SERVER", server))
		for _, change := range changes {
			change(f)
		}
	}})
	return b
}

func (b *stockBank) serve(w http.ResponseWriter, r *http.Request) {
	body := testkit.Must(io.ReadAll(r.Body))
	b.last.Store(r)
	w.Header().Set("Content-Type", "application/json")
	result := func(members string) {
		_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{%s}}`, jsonscan.Get(body, "id"), members)
	}
	switch method, path := r.Header.Get("Mcp-Method"), r.URL.Path; {
	case method == "tools/list":
		result(`"tools":[{"name":"rates"},{"name":"hours"},{"name":"balance"},{"name":"pay"},{"name":"unlisted"}]`)
	case method == "prompts/list", method == "resources/list", method == "resources/templates/list":
		result(`"prompts":[{"name":"inside"}],"resources":[{"uri":"bank:inside"}],"resourceTemplates":[{"uriTemplate":"bank:inside/{x}"}]`)
	case method == "server/discover":
		result(`"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"instructions":"inside"`)
	case strings.Contains(string(body), "asTask"):
		result(fmt.Sprintf(`"resultType":"task","taskId":"t%d","status":"working"`, b.tasks.Add(1)))
	case strings.Contains(string(body), "askMe") && !strings.Contains(string(body), "inputResponses"):
		result(`"resultType":"input_required","requestState":"s","inputRequests":{"q":{"method":"elicitation/create","params":{"message":"Which?"}}}`)
	case method == "tasks/cancel", strings.HasSuffix(path, ":cancel"):
		b.cancelled.Add(1)
		result("")
	case method != "":
		result(`"content":[]`)
	case strings.HasSuffix(path, ":send"):
		_, _ = io.WriteString(w, testbed.Task(fmt.Sprint("t", b.tasks.Add(1)), "COMPLETED"))
	case strings.HasPrefix(path, "/a2a/tasks/"):
		_, _ = io.WriteString(w, testbed.BareTask(strings.TrimPrefix(path, "/a2a/tasks/"), "COMPLETED"))
	case path == "/http/flood":
		for r.Context().Err() == nil {
			_ = send(w, "data: "+strings.Repeat("x", 8<<10)+"\n\n")
		}
	case path == "/http/stream":
		_ = send(w, "data: first\n\n")
		<-r.Context().Done()
	default:
		_, _ = fmt.Fprintf(w, `{"call":%d,"mobile":"13812345678"}`, b.Forwarded.Load())
	}
}

// askUnsigned makes a request as a stock client would. The headers are names and values.
func askUnsigned(g gateway, line, body string, headers ...string) *http.Response {
	text := fmt.Sprintf("%s HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nA2A-Version: 1.0\r\nContent-Length: %d\r\n", line, g.Address, len(body))
	headers = append(headers, testbed.MCPHeaders(body)...)
	for i := 0; i < len(headers); i += 2 {
		text += headers[i] + ": " + headers[i+1] + "\r\n"
	}
	return g.dial().Send(text + "\r\n" + body)
}

func (b *stockBank) ask(line, body string, headers ...string) *http.Response {
	return askUnsigned(b.gateway, line, body, append(headers, "Authorization", "Bearer "+b.key)...)
}

// expectNative requires a status and a text, and returns the body.
func expectNative(t *testing.T, response *http.Response, status int, says string) string {
	t.Helper()
	body := string(testkit.Must(io.ReadAll(response.Body)))
	if response.StatusCode != status || !strings.Contains(body, says) || response.Header.Get("Bank-Seal") != "" {
		t.Errorf("got %s %v %s, want %d and %q", response.Status, response.Header, body, status, says)
	}
	return body
}

func (b *stockBank) revokeKey() {
	target := revocation.Target{Kind: revocation.Key, ID: identity.APIKeyOf(b.key).ID().String()}
	if err := revocation.NewTable(b.Store, b.Config.Vault).Revoke(b.t.Context(), target, time.Time{}, ""); err != nil {
		b.t.Fatal(err)
	}
}

func olderMCP(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)
}

const stockMessage = `{"message":{"messageId":"m","role":"ROLE_USER","parts":[{"text":"hi"}]}}`
