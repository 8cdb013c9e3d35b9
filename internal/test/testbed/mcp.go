package testbed

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/codec/a2acodec"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// MCPMeta is what every MCP request holds in params. It opts in to tasks.
const MCPMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",` +
	`"io.modelcontextprotocol/clientCapabilities":{"extensions":{"io.modelcontextprotocol/tasks":{}}}}`

var namedBy = map[string]string{
	"tools/call": "name", "prompts/get": "name", "resources/read": "uri", "tasks/get": "taskId", "tasks/update": "taskId", "tasks/cancel": "taskId",
}

// MCP returns the body of a request of 2026-07-28. Its params are a JSON object without _meta.
func MCP(id any, method, params string) string {
	members := strings.TrimSpace(params[1 : len(params)-1])
	if members != "" {
		members += ","
	}
	encodedID, _ := json.Marshal(id)
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":{%s%s}}`, encodedID, method, members, MCPMeta)
}

// MCPHeaders returns the headers, as names and values, that mirror a body which
// states an MCP version. For any other body it returns none.
func MCPHeaders(body string) (headers []string) {
	text := func(path ...string) string { return string(jsonscan.Text(jsonscan.Get([]byte(body), path...))) }
	version := text("params", "_meta", "io.modelcontextprotocol/protocolVersion")
	if version == "" {
		return nil
	}
	headers = []string{"Mcp-Protocol-Version", version, "Mcp-Method", text("method")}
	if name := text("params", namedBy[text("method")]); name != "" {
		headers = append(headers, "Mcp-Name", name)
	}
	return headers
}

// AnswerProbe says, for a scripted upstream, that it speaks MCP 2026-07-28, and A2A
// over HTTP+JSON without a card. It leaves any other request as it was.
func AnswerProbe(w http.ResponseWriter, r *http.Request) (answered bool) {
	if r.UserAgent() == a2acodec.UserAgent {
		w.WriteHeader(http.StatusNotFound)
		_, _ = io.WriteString(w, "TASK_NOT_FOUND")
		return true
	}
	if r.Header.Get("Mcp-Method") != mcp.Discover {
		return false
	}
	body := testkit.Must(io.ReadAll(r.Body))
	if r.Body = io.NopCloser(bytes.NewReader(body)); !bytes.Contains(body, []byte(mcp.ProbeID)) {
		return false
	}
	_, _ = w.Write(mcp.Respond([]byte(mcp.ProbeID), []byte(`{"supportedVersions":["2026-07-28"]}`)))
	return true
}
