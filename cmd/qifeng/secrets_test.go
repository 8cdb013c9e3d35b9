package main

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// mark is in all that is planted, and what follows it says where. It is short, as errors may quote only a start.
const mark = "zq7xw9k4"

// leakyAnswers are an upstream's, good and bad, as they go on the wire.
var leakyAnswers = map[string]string{
	"whole":       "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nSet-Cookie: zq7xw9k4-cookie\r\n\r\n" + `{"zq7xw9k4-member":"zq7xw9k4-whole"}`,
	"error":       "HTTP/1.1 500 zq7xw9k4-reason\r\n\r\nzq7xw9k4-error",
	"stream":      "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\nevent: zq7xw9k4-type\ndata: {\"zq7xw9k4-event\":1}\n\ndata: zq7xw9k4-cut",
	"no-http":     "zq7xw9k4-not-http\r\n\r\n",
	"bad-header":  "HTTP/1.1 200 OK\r\nSet-Cookie zq7xw9k4-header\r\n\r\nzq7xw9k4-behind-the-header",
	"bad-length":  "HTTP/1.1 200 OK\r\nContent-Length: x\r\nSet-Cookie: zq7xw9k4-cookie\r\n\r\nzq7xw9k4-behind-the-length",
	"bad-chunk":   "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\nzq7xw9k4-chunk\r\n",
	"bad-trailer": "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nzq7xw9k4-trailer\r\n\r\n",
	"bad-coding":  "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\nzq7xw9k4-not-gzip",
}

// answerLeakily gives the one that tracestate names, as that header passes on every route.
func answerLeakily(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	conn, _, _ := http.NewResponseController(w).Hijack()
	_, _ = io.WriteString(conn, strings.Replace(leakyAnswers[strings.TrimPrefix(r.Header.Get("Tracestate"), "zq7xw9k4=")], "\r\n", "\r\nConnection: close\r\n", 1))
	_ = conn.Close()
}

func TestPayloadsTokensAndPINsAppearInNoOutput(t *testing.T) {
	t.Parallel()
	s, deviceDir := initialise(t, http.HandlerFunc(answerLeakily)), t.TempDir()
	pin := filepath.Join(deviceDir, "pin")
	if err := os.WriteFile(pin, []byte("zq7xw9k4-pin"), 0o600); err != nil {
		t.Fatal(err)
	}
	device := s.simulate(deviceDir, "bank/sign.key.pem")
	s.sealWith(device)
	server := httptest.NewUnstartedServer(nil)
	issuerURL := "http://" + server.Listener.Addr().String()
	issuer, holder := sampleissuer.New(issuerURL, "agents"), sampleissuer.NewHolder()
	issuer.AddClient(sampleissuer.Client{ID: "gateway", Secret: "zq7xw9k4-client-secret"})
	server.Config.Handler = issuer
	server.Start()
	t.Cleanup(server.Close)
	s.write("issuer.secret", "zq7xw9k4-client-secret")
	s.write(devsetup.AdminTokenFile, "zq7xw9k4-the-admin-token")
	s.edit("gateway.yaml", "\napps:", fmt.Sprintf("\nissuers: [{name: bank, issuer: '%s', audience: agents, timeout: 20s, "+
		"introspection: {url: '%[1]s/introspect', client_id: gateway, client_secret_file: issuer.secret}}]\napps:", issuerURL))
	s.edit("gateway.yaml", "    encryption_keys:", "    issuer: bank\n    client_ids: [portal]\n    encryption_keys:")
	s.edit("gateway.yaml", "\nadmin:", "\nadmin:\n  pprof: true")
	traces := s.collectTraces("1", "zq7xw9k4-collector-token")
	o := s.operate("--log-format=json", "--log-level=debug")
	adapter := s.listening("adapter", "-c", s.path("adapter.yaml"), "--log-format=json", "--log-level=debug")

	var agentSaw strings.Builder
	through := func(path, body string, headers ...string) {
		request := testkit.Must(http.NewRequest("POST", "http://"+s.adapter+path, strings.NewReader(body)))
		headers = append(headers, "Content-Type", "application/json", "A2A-Version", "1.0", "Cookie", "zq7xw9k4-cookie",
			"Traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")
		for i := 0; i < len(headers); i += 2 {
			request.Header.Set(headers[i], headers[i+1])
		}
		if response, err := http.DefaultClient.Do(request); err == nil { // a plain stream that fails is cut
			_, _ = io.Copy(&agentSaw, response.Body)
			_ = response.Body.Close()
		}
	}
	toolCall := testbed.MCP(1, "tools/call", `{"name":"balance","arguments":{"zq7xw9k4-name":"zq7xw9k4-argument"}}`)
	for name := range leakyAnswers {
		through("/http/form?secret=zq7xw9k4-query", `{"a":"zq7xw9k4-request"}`, "Tracestate", "zq7xw9k4="+name)
		through("/mcp", toolCall, append(testbed.MCPHeaders(toolCall), "Tracestate", "zq7xw9k4="+name, "Accept", "application/json, text/event-stream")...)
		for _, send := range []string{"send", "stream"} {
			through("/a2a/message:"+send, `{"message":{"messageId":"`+name+send+`","role":"ROLE_USER","parts":[{"text":"zq7xw9k4-message"}]}}`, "Tracestate", "zq7xw9k4="+name)
		}
	}
	for _, body := range []string{`zq7xw9k4-not-json`, `{"message":"zq7xw9k4-text"}`, `{"a":"zq7xw9k4-cut`, `{"a":"zq7xw9k4-first","a":"zq7xw9k4-second"}`, `{"message":{"parts":[{"url":"zq7xw9k4:url"}]}}`} {
		for _, path := range []string{"/mcp", "/a2a/message:send"} {
			s.send(testbed.Sign(s.partner, "POST", path, body, "Content-Type", "application/json"))
		}
	}

	token := issuer.Mint(sampleissuer.Claims{"sub": "li", "client_id": "portal", "consent_exp": time.Now().Add(time.Hour).Unix(), "cnf": holder.Confirmation()})
	proof := holder.Proof("GET", "http://"+s.gateway+"/http/form", token, nil)
	for _, shown := range [][]string{
		{"Authorization", "DPoP " + token, "DPoP", proof}, {"Authorization", "DPoP " + token, "DPoP", proof},
		{"Authorization", "DPoP " + token, "DPoP", "zq7xw9k4-proof"}, {"Authorization", "Bearer " + token},
		{"Authorization", "DPoP zq7xw9k4-token", "DPoP", holder.Proof("GET", "http://"+s.gateway+"/http/form", "zq7xw9k4-token", nil)},
		{"Authorization", "Basic zq7xw9k4-password"},
	} {
		s.send(testbed.Sign(s.partner, "GET", "/http/form", "", append(shown, "Tracestate", "zq7xw9k4=whole")...))
	}
	altered := testbed.Sign(s.partner, "POST", "/http/form", "zq7xw9k4-signed", "Authorization", "Bearer zq7xw9k4-token")
	altered.Body = "zq7xw9k4-altered"
	for _, wire := range []string{
		altered.Wire(), altered.Wire("Authorization zq7xw9k4-no-colon"), altered.Wire("Authorization: zq7xw9k4-repeated"),
		altered.Head("Transfer-Encoding: chunked") + "zq7xw9k4-chunk\r\n", "GET /http/?zq7xw9k4-unsigned HTTP/1.1\r\nHost: a\r\nAuthorization: zq7xw9k4-token\r\n\r\n",
	} {
		testbed.Dial(t, s.gateway).Send(wire)
	}
	o.ask("GET", "/metrics?zq7xw9k4-query", "Bearer zq7xw9k4-wrong-token")

	s.edit("gateway.yaml", "token_file: bank/admin.token", "token_file: zq7xw9k4-pasted-token")
	o.reload("the config was not reloaded")
	launch(t, "hsm", "fault", deviceDir, "change-pin").expectExit(t, 0, "")
	launch(t, "hsm", "fault", deviceDir, "log-out").expectExit(t, 0, "")
	o.awaitReadiness(503, "signer failing")
	// The log-out alone makes it fail, before the PIN is tried.
	testkit.Eventually(t, "the PIN is refused", func() bool { return strings.Contains(o.get("/status.json", 200), "PIN is refused") })

	outputs := map[string]string{"metrics": o.get("/metrics", 200), "status": o.get("/status.json", 200), "readiness": o.get("/readyz", 503)}
	for _, name := range []string{"heap", "goroutine"} {
		outputs[name] = string(testkit.Must(io.ReadAll(testkit.Must(gzip.NewReader(strings.NewReader(o.get("/debug/pprof/"+name, 200)))))))
	}
	for name, p := range map[string]*process{"gateway": o.process, "adapter": adapter} {
		_ = p.Process.Signal(syscall.SIGTERM)
		outputs[name] = p.expectExit(t, 0, "").stderr.String() + p.stdout.String()
		for line := range strings.Lines(outputs[name]) {
			var entry struct{ Time, Level, Msg, Request, Error, Client string }
			if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Msg == "" {
				t.Errorf("the %s logged %s: %v", name, line, err)
			}
		}
	}
	outputs["traces"] = traces.String()
	for _, segment := range testkit.Must(filepath.Glob(s.path("audit/*/*"))) {
		outputs["audit"] += string(testkit.Must(os.ReadFile(segment)))
	}

	// The marks did travel, and each output did see the calls that bore them.
	matches(t, agentSaw.String(), "zq7xw9k4-whole")
	matches(t, agentSaw.String(), "zq7xw9k4-event")
	for name, pattern := range map[string]string{
		"gateway": `"request":"\w{64}".*"trace":"0af76519`, "adapter": "stream ended early", "traces": "tools/call /mcp",
		"audit": `"bank.li"|"li"`, "status": "PIN", "metrics": `code="invalid_token"`,
	} {
		matches(t, outputs[name], pattern)
	}
	for name, output := range outputs {
		for _, secret := range []string{mark, token[len(token)-20:], token[50:70], proof[len(proof)-20:], s.read("bank/ledger.key")[:20], s.read(devsetup.MasterKeyFile)[:20], s.read(devsetup.ContextKeyFile)[:20]} {
			for line := range strings.Lines(output) {
				if strings.Contains(strings.ToLower(line), strings.ToLower(secret)) {
					t.Errorf("%s has %s: %.900q", name, secret, line)
				}
			}
		}
	}
}
