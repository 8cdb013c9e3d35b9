package main

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const decryptionKey = "decryption_key:\n  private_key: partner/enc.key.pem\n"

// withBody gives whole answers something to encrypt.
func withBody(upstream http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if upstream.ServeHTTP(w, r); r.URL.Path == "/http/whole" {
			_, _ = w.Write([]byte("whole"))
		}
	})
}

func TestAPartnerRotatesItsKeysByReloadsWithNoFailedCall(t *testing.T) {
	t.Parallel()
	upstream := newTicker()
	s := initialise(t, withBody(upstream), "--encrypt")
	next := s.newKey("partner/enc2")
	s.newKey("partner/sign2")
	gateway, adapter := s.serve(), s.serveAdapter()
	awaitStreams, stopCalling := s.follow(3), s.keepCalling()
	s.check("adapter.yaml", 0, "ok +decryption_key: it decrypts the bank's answer")
	s.write("stale.yaml", s.read("adapter.yaml"))

	good := s.read("adapter.yaml")
	for _, c := range []struct{ old, bad, says string }{
		{"kind: a2a", "kind: a3a", "routes[1].kind"},
		{decryptionKey, "decryption_key: [{private_key: partner/enc.key.pem}, {private_key: partner/none.pem}]\n", "decryption_key[1].private_key"},
		{decryptionKey, "decryption_key: [{private_key: partner/enc.key.pem}, {private_key: partner/sign.key.pem}]\n", "a key has one use"},
		{decryptionKey, "decryption_key: [{privat_key: partner/enc.key.pem}]\n", "unknown key"},
		{decryptionKey, "decryption_key: []\n", "needs a decryption_key"},
		{s.adapter, "127.0.0.1:1", "it takes a restart to change listen"},
		{"hold_artifacts: false", "evidence: {dir: adapter.yaml/evidence}", "not a directory"},
	} {
		s.edit("adapter.yaml", c.old, c.bad)
		adapter.reload(t, c.says)
		s.expectThroughAdapter(200, "whole")
		s.write("adapter.yaml", good)
	}

	const encryption, signing = "      - public_key: partner/enc.pub.pem\n", "          - public_key: partner/sign.pub.pem\n"
	coming := "      - {public_key: partner/enc2.pub.pem, not_before: " + instant(time.Hour) + "}\n"
	s.edit("gateway.yaml", encryption, encryption+coming)
	s.edit("gateway.yaml", signing, signing+"          - public_key: partner/sign2.pub.pem\n")
	gateway.reload(t, reloaded)
	s.check("adapter.yaml", 0, "warn +decryption_key: .* will turn to key "+next)

	s.edit("adapter.yaml", decryptionKey, "decryption_key:\n  - private_key: partner/enc.key.pem\n  - private_key: partner/enc2.key.pem\n")
	s.edit("adapter.yaml", "partner/sign.key.pem", "partner/sign2.key.pem")
	adapter.reload(t, reloaded)
	s.expectThroughAdapter(200, "whole")
	s.edit("gateway.yaml", coming, "      - {public_key: partner/enc2.pub.pem, not_before: "+instant(0)+"}\n")
	gateway.reload(t, reloaded)
	s.expectThroughAdapter(200, "whole")
	s.check("adapter.yaml", 0, "ok +decryption_key: it decrypts")
	s.check("stale.yaml", 1, "ok +gateway", "FAIL +decryption_key: .*encrypted for key "+next)
	stopCalling()
	close(upstream.stop)
	awaitStreams()

	s.edit("gateway.yaml", signing, "")
	gateway.reload(t, reloaded)
	s.expectThroughAdapter(200, "whole")
}

func TestAnAdaptersReloadKeepsItsDeviceAndItsClientsSessions(t *testing.T) {
	t.Parallel()
	s := initialise(t, samplebank.Handler(""))
	device := s.simulate(t.TempDir(), "partner/sign.key.pem")
	s.edit("adapter.yaml", "  private_key: partner/sign.key.pem\n", "  public_key: partner/sign.pub.pem\n  devices:\n"+device.devices())
	token := strings.Repeat("t", 32)
	s.write("agent.token", token)
	s.write("adapter.yaml", s.read("adapter.yaml")+"\ncallers: [{name: agent, token_file: agent.token, operations: ['*']}]\n")
	s.serve()
	adapter := s.serveAdapter()
	ask := func(method, session, body string) *http.Response {
		request := testkit.Must(http.NewRequest(method, "http://"+s.adapter+"/mcp", strings.NewReader(body)))
		request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
		if session != "" {
			request.Header.Set("Mcp-Session-Id", session)
			request.Header.Set("Mcp-Protocol-Version", "2025-11-25")
		}
		response := testkit.Must(http.DefaultClient.Do(request))
		_ = response.Body.Close()
		return response
	}
	const list = `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`
	session := ask("POST", "", `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"a","version":"1"}}}`).Header.Get("Mcp-Session-Id")
	for range 2 {
		if adapter.reload(t, reloaded); ask("POST", session, list).StatusCode != 200 {
			t.Fatal(&adapter.stderr)
		}
	}
	ask("DELETE", session, "")
	if adapter.reload(t, reloaded); ask("POST", session, list).StatusCode != 404 {
		t.Error("the end of the session was forgotten")
	}
	if opened := strings.Count(adapter.stderr.String(), "is simulated"); opened != 1 {
		t.Errorf("the device was opened %d times", opened)
	}
	s.write("agent.token", strings.Repeat("u", 32))
	if adapter.reload(t, reloaded); ask("POST", "", list).StatusCode != 401 {
		t.Error("the old token is still served")
	}
}

// operateAdapter starts one that has an admin listener.
func (s *setup) operateAdapter() *operator {
	address := testkit.FreeAddress()
	s.write("adapter.yaml", s.read("adapter.yaml")+"\nadmin: {listen: '"+address+"'}\n")
	return &operator{s.serveAdapter(), s.t, http.DefaultClient, "http://" + address, ""}
}

func TestAnAdapterServesProbesAndMetrics(t *testing.T) {
	t.Parallel()
	s := initialise(t, newTicker())
	adapter := s.operateAdapter()
	adapter.get("/healthz", 200)
	adapter.get("/readyz", 503)
	s.expectThroughAdapter(502, "gateway_unreachable")
	gateway := s.serve()
	adapter.awaitReadiness(200, "gateway ok")
	s.expectThroughAdapter(200, "")
	s.throughAdapter("/made-up")
	stream := testkit.Must(http.Get("http://" + s.adapter + "/http/ticks"))
	defer func() { _ = stream.Body.Close() }()
	adapter.awaitMetrics(`adapter_calls_total\{route="/http/",status="2xx"\} 2`, `adapter_calls_total\{route="",status="4xx"\} 1`, `adapter_calls_open 1`,
		`adapter_errors_total\{code="gateway_unreachable",route="/http/"\} 1`, `adapter_call_duration_seconds_count\{route="/http/"\} 3`,
		`adapter_config_reload_ok 1`, `adapter_key_set_timestamp_seconds 1\.\d+e\+09`, `adapter_bank_keys_expiry_timestamp_seconds 0`)
	metrics := adapter.get("/metrics", 200)
	promtool(t, metrics, "check", "metrics")
	for _, name := range regexp.MustCompile(`# TYPE (qifeng_\w+)`).FindAllStringSubmatch(metrics, -1) {
		if !strings.Contains(string(testkit.Must(os.ReadFile(filepath.Join(repository, "docs/partners/running.md")))), "`"+name[1]+"`") {
			t.Errorf("%s is not documented", name[1])
		}
	}
	gateway.kill()
	adapter.awaitMetrics(`adapter_errors_total\{code="truncated",route="/http/"\} 1`, `adapter_calls_open 0`)
	adapter.awaitReadiness(503, "gateway failing")

	s.edit("adapter.yaml", "admin: {", "admin: {token_file: admin.token, ")
	adapter.process.reload(t, "admin.token_file")
	adapter.awaitMetrics(`adapter_config_reload_ok 0`)
	s.write("admin.token", strings.Repeat("a", 20))
	adapter.process.reload(t, reloaded)
	adapter.get("/metrics", 401)
	adapter.get("/healthz", 200)
	adapter.token = strings.Repeat("a", 20)
	adapter.awaitMetrics(`adapter_config_reload_ok 1`)
}
