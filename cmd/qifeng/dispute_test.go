package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// A saved call is what an agent is left with.
type savedCall struct{ Name, Digest, Request, Payload string }

// askAdapter posts to the adapter, or with no body, gets. The headers are names and values in turn.
func (s *setup) askAdapter(name, path, body string, headers ...string) savedCall {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request := testkit.Must(http.NewRequest(method, "http://"+s.adapter+path, strings.NewReader(body)))
	for pair := range slices.Chunk(append(headers, "Content-Type", "application/json", "Accept", "application/json, text/event-stream"), 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response := testkit.Must(http.DefaultClient.Do(request))
	defer func() { _ = response.Body.Close() }()
	return savedCall{name, response.Header.Get(adapter.HeaderRequestDigest), body, string(testkit.Must(io.ReadAll(response.Body)))}
}

// claim returns the arguments that hold a saved call against the evidence.
func (s *setup) claim(c savedCall) []string {
	args := []string{"--key", s.path("bank/sign.pub.pem"), s.path("evidence"), "--request-digest", c.Digest[:min(12, len(c.Digest))], "--payload", s.write("payload", c.Payload)}
	if c.Request != "" {
		args = append(args, "--request", s.write("request", c.Request))
	}
	return args
}

func (s *setup) verifyClaim(c savedCall, code int, says string, flags ...string) {
	s.t.Helper()
	args := append(append([]string{"verify"}, s.claim(c)...), flags...)
	if c.Request != "" {
		args = append(args, "--partner-key", s.path("partner/sign.pub.pem"))
	}
	s.run(code, says, args...)
}

var lastLetter = regexp.MustCompile(`(?s)^(.*: ?"[^"]*)[a-zA-Z0-9]"`)

// changed alters a text's last string.
func changed(text string) string { return lastLetter.ReplaceAllString(text, `${1}~"`) }

func (s *setup) expectProof(t *testing.T, c savedCall, flags ...string) {
	t.Run(c.Name, func(t *testing.T) {
		s := &setup{t: t, dir: s.dir}
		defer func() {
			if t.Failed() {
				t.Logf("%+v", c)
			}
		}()
		s.verifyClaim(c, 0, "the payload matches", flags...)
		s.verifyClaim(savedCall{Digest: c.Digest, Payload: changed(c.Payload)}, 1, "the payload does not match", flags...)
		if c.Request != "" {
			c.Request = changed(c.Request)
			s.verifyClaim(c, 1, "the request does not match", flags...)
		}
	})
}

const (
	reconcileCall = `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"reconcile","_meta":{"progressToken":1},"arguments":{"account":"acct-one"}}}`
	olderSend     = `{"jsonrpc":"2.0","id":"a","method":"message/send","params":{"message":{"kind":"message","messageId":"m1","role":"user","parts":[{"kind":"text","text":"a loan"}]}}}`
	currentSend   = `{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"messageId":"m3","role":"ROLE_USER","parts":[{"text":"a loan"}]}}}`
)

// callsOnTheWire has the very bytes of each translation, whole and streamed.
func (s *setup) callsOnTheWire() []savedCall {
	const version = "Mcp-Protocol-Version"
	return []savedCall{
		s.askAdapter("initialize", "/mcp", `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"a","version":"one"}}}`),
		s.askAdapter("MCP 2025-11-25", "/mcp", reconcileCall, version, "2025-11-25"),
		s.askAdapter("MCP 2024-11-05", "/mcp", `{"jsonrpc":"2.0","id":8,"method":"tools/list"}`, version, "2024-11-05"),
		s.askAdapter("MCP error", "/mcp", `{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"none"}}`, version, "2025-06-18"),
		s.askAdapter("A2A 0.3", "/a2a/", olderSend),
		s.askAdapter("A2A 0.3 stream", "/a2a/", strings.NewReplacer("/send", "/stream", "m1", "m2").Replace(olderSend)),
		s.askAdapter("A2A 0.3 error", "/a2a/", `{"jsonrpc":"2.0","id":2,"method":"tasks/get","params":{"historyLength":2,"id":"none"}}`),
		s.askAdapter("A2A 1.0", "/a2a/", currentSend),
		s.askAdapter("A2A 1.0 stream", "/a2a/", strings.NewReplacer("Send", "SendStreaming", "m3", "m4").Replace(currentSend)),
		s.askAdapter("card", "/.well-known/agent-card.json", ""),
	}
}

type digestNoter struct{ digest string }

func (n *digestNoter) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(r)
	if err == nil && r.Method == http.MethodPost {
		n.digest = cmp.Or(response.Header.Get(adapter.HeaderRequestDigest), n.digest)
	}
	return response, err
}

func (s *setup) callsOfTheGoSDK(t *testing.T) []savedCall {
	noter := new(digestNoter)
	transport := &mcp.StreamableClientTransport{Endpoint: "http://" + s.adapter + "/mcp", HTTPClient: &http.Client{Transport: noter}}
	session := testkit.Must(mcp.NewClient(&mcp.Implementation{Name: "a", Version: "1"}, nil).Connect(t.Context(), transport, nil))
	defer func() { _ = session.Close() }()
	written := func(value any) string { return string(testkit.Must(json.MarshalIndent(value, "", "\t"))) }
	tools := written(testkit.Must(session.ListTools(t.Context(), nil)))
	list := savedCall{"Go list", noter.digest, "", tools}
	params := &mcp.CallToolParams{Name: "reconcile", Arguments: map[string]string{"account": "acct-one"}}
	request, result := written(params), written(testkit.Must(session.CallTool(t.Context(), params)))
	return []savedCall{list, {"Go call", noter.digest, request, result}}
}

func TestWhatAnAgentSentAndReceivedIsProved(t *testing.T) {
	t.Parallel()
	s := initialise(t, samplebank.Handler("http://inside.invalid"))
	s.serve()
	s.serveAdapter()
	calls := append(s.callsOnTheWire(), s.callsOfTheGoSDK(t)...)
	for line := range strings.Lines(launchCommand(t, nodeCommand(t, "evidence.js", "http://"+s.adapter)).expectExit(t, 0, "").stdout.String()) {
		var c savedCall
		succeed(t, json.Unmarshal([]byte(line), &c))
		calls = append(calls, c)
	}
	if len(calls) != 32 {
		t.Errorf("%d calls were saved", len(calls))
	}
	for _, c := range calls {
		s.expectProof(t, c)
	}

	stream := calls[5]
	events := strings.SplitAfter(stream.Payload, "\n\n")
	s.verifyClaim(savedCall{Digest: stream.Digest, Payload: "\ufeff" + strings.ReplaceAll(stream.Payload, "\n", "\r\n")}, 0, "the stream, in all its 4 events")
	s.verifyClaim(savedCall{Digest: stream.Digest, Payload: events[0] + events[1] + events[3]}, 1, "leaves out event 3")
	s.verifyClaim(savedCall{Digest: stream.Digest, Payload: stream.Payload + events[1]}, 1, "the next is not")
	for _, skipped := range []string{": the bank owes more\n\n", "event: the bank owes more\n\n"} {
		s.verifyClaim(savedCall{Digest: stream.Digest, Payload: stream.Payload + skipped}, 1, "does not match")
	}
	s.verifyClaim(savedCall{Digest: calls[4].Digest, Payload: calls[7].Payload}, 1, "does not match")
	dropped := s.askAdapter("", "/a2a/", strings.Replace(olderSend, `"m1"`, `"m5","limit":"5000"`, 1))
	s.verifyClaim(dropped, 0, "never reached the bank: message.limit\n")
}

func TestEncryptedAndHeldAnswersAreProvedToo(t *testing.T) {
	t.Parallel()
	s := initialise(t, samplebank.Handler("http://inside.invalid"), "--encrypt")
	s.edit("adapter.yaml", "hold_artifacts: false", "hold_artifacts: true")
	s.serve()
	s.serveAdapter()
	calls := s.callsOnTheWire()
	for _, c := range calls {
		s.expectProof(t, c, "--decrypt-key", s.path("partner/enc.key.pem"))
	}
	s.verifyClaim(calls[1], 1, "give --content-key")
	events := strings.SplitAfter(calls[5].Payload, "\n\n")
	s.verifyClaim(savedCall{Digest: calls[5].Digest, Payload: events[0] + events[2]}, 0,
		"2 events of the stream, which may have had others, or another order, in meaning though not to the byte, as A2A reads it", "--decrypt-key", s.path("partner/enc.key.pem"))
}

func TestAnArbiterChecksOneExportedFile(t *testing.T) {
	t.Parallel()
	s := initialise(t, samplebank.Handler("http://inside.invalid"), "--encrypt")
	s.serve()
	s.serveAdapter()
	const markup = `</pre><script>alert(1)</script><!-- qifeng exchange 1`
	before := s.askAdapter("", "/a2a/", currentSend)
	c := s.askAdapter("", "/a2a/", strings.Replace(olderSend, "a loan", markup, 1))
	after := s.askAdapter("", "/http/rates", "")
	export := func(code int, says string, c savedCall) {
		t.Helper()
		s.run(code, says, append([]string{"evidence", "export", "-o", s.path("exchange.html"), "--decrypt-key", s.path("partner/enc.key.pem")}, s.claim(c)...)...)
	}
	export(1, "does not match", savedCall{Digest: c.Digest, Payload: changed(c.Payload)})
	export(0, "request "+c.Digest+", complete", c)
	export(2, "exists", c)
	succeed(t, os.RemoveAll(s.path("evidence")))

	page := string(testkit.Must(os.ReadFile(s.path("exchange.html"))))
	matches(t, page, `(?s)内容真实、完整.*authentic and complete.*&lt;script&gt;.*draft offer`)
	_, encoded, _ := strings.Cut(page, "<!-- qifeng exchange 1\n")
	var exhibit []byte
	succeed(t, json.Unmarshal([]byte(`"`+strings.NewReplacer("\n", "", "-->", "").Replace(encoded)+`"`), &exhibit))
	for _, secret := range []string{"<script>", before.Digest, after.Digest, `"prev`} {
		if strings.Contains(page, secret) || bytes.Contains(exhibit, []byte(secret)) {
			t.Errorf("the file has %s", secret)
		}
	}

	verify := func(code int, says, page string, flags ...string) {
		t.Helper()
		s.run(code, says, append([]string{"verify", "--key", s.path("bank/sign.pub.pem"), s.write("copy.html", page)}, flags...)...)
	}
	verify(0, "the payload matches the body", page, "--partner-key", s.path("partner/sign.pub.pem"))
	verify(0, "the report is what its exchange shows", "\ufeff"+strings.ReplaceAll(page, "\n", "\r\n"))
	verify(1, "the report has been changed", strings.Replace(page, "draft offer", "final offer", 1))
	verify(1, "damaged", page+"<p>The bank owes more.</p>")
	verify(1, "no given partner key", page, "--partner-key", s.path("partner/enc.pub.pem"))
	verify(1, "no such request", page, "--request-digest", before.Digest)
	verify(2, "not an exported exchange", "<!DOCTYPE html>")
	s.run(1, "rejected", "verify", "--key", s.path("partner/sign.pub.pem"), s.path("exchange.html"))
}

func TestEvidenceIsOnUnlessItIsTurnedOff(t *testing.T) {
	t.Parallel()
	s := initialise(t, newTicker())
	s.serve()
	s.write("evidence", "a file, so that no folder can be made")
	s.call(0, "no evidence is kept", "/http/whole")
	s.edit("adapter.yaml", "# evidence: {dir: evidence}", "evidence: {enabled: true}")
	s.call(1, "not a directory", "/http/whole")

	succeed(t, os.Remove(s.path("evidence")))
	s.edit("adapter.yaml", "enabled: true", "enabled: false")
	matches(t, launch(t, "call", "-c", s.path("adapter.yaml"), "-i", "/http/whole").expectExit(t, 0, "").stdout.String(), `Qifeng-Request-Digest: [0-9a-f]{64}`)
	if _, err := os.Stat(s.path("evidence")); err == nil {
		t.Error("evidence is kept, though it is turned off")
	}
}
