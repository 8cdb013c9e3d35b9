package main

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const opened = "    class: {level: A1, impact: L1}\n    stock_clients: true\n"

type apiKey struct {
	Key, SM3 string
	ID       string `json:"key_id"`
}

func newAPIKey(t *testing.T) (key apiKey) {
	succeed(t, json.Unmarshal([]byte(launch(t, "key", "api", "--json").expectExit(t, 0, "").stdout.String()), &key))
	return key
}

// admitStock gives the set-up's service an API key, and its gateway TLS.
func (s *setup) admitStock(key apiKey) {
	ca := devca.New("bank")
	succeed(s.t, ca.Server("127.0.0.1").Write(s.path("tls")))
	s.write("ca.pem", string(ca.PEM()))
	s.edit("gateway.yaml", "routes:\n", "channel: {tls: {certificate: tls.pem, private_key: tls.key.pem}}\nroutes:\n")
	s.edit("gateway.yaml", "        operations:", "        api_keys: [{sm3: '"+key.SM3+"'}]\n        operations:")
}

// asStockClient runs a JavaScript program that trusts the gateway's CA, and has the key.
func (s *setup) asStockClient(t *testing.T, key apiKey, args ...string) {
	t.Helper()
	command := nodeCommand(t, args...)
	command.Env = append(os.Environ(), "NODE_EXTRA_CA_CERTS="+s.path("ca.pem"), "API_KEY="+key.Key)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", args, err, output)
	}
}

func TestStockClientsReachWhatIsOpenOverTLS(t *testing.T) {
	t.Parallel()
	s, key := initialise(t, samplebank.Handler("http://inside.invalid")), newAPIKey(t)
	s.admitStock(key)
	s.write("tools.yaml", "catalogue:\n  - tools: [reconcile]\n"+opened+
		"  - {tools: [loan_limit], class: {level: A1, impact: L1}}\n"+
		"  - {tools: [credit_report], class: {level: A2, impact: L1}}\n"+
		"  - {tools: [set_loan_limit], class: {level: A2, impact: L3}}\n")
	s.edit("gateway.yaml", "    kind: mcp\n", "    kind: mcp\n    catalogue: {tools: tools.yaml, pins: pins.json, closed: true}\n")
	s.edit("gateway.yaml", "    kind: a2a\n", "    kind: a2a\n"+opened)
	launch(t, "tools", "pin", "-c", s.path("gateway.yaml")).expectExit(t, 0, "")
	gateway := s.serve()

	s.asStockClient(t, key, "stock.js", "https://"+s.gateway+"/mcp")
	s.asStockClient(t, key, "--import", "./api-key.js", "a2a.js", "https://"+s.gateway)

	s.edit("tools.yaml", "level: A1", "level: A2")
	gateway.reload(t, "catalogue[0].stock_clients: needs class: {level: A1, impact: L1}")
	s.edit("gateway.yaml", key.SM3, key.Key) // a slip, which must not put the key on record
	gateway.reload(t, "never the key itself")
	s.edit("gateway.yaml", key.Key, key.SM3)
	s.edit("tools.yaml", "level: A2", "level: A1")
	succeed(t, gateway.Process.Signal(os.Interrupt))
	gateway.expectExit(t, 0, "")

	audit := func(args ...string) *process {
		return launch(t, append([]string{"audit", args[0], "-c", s.path("gateway.yaml")}, args[1:]...)...)
	}
	audit("verify").expectExit(t, 0, "")
	calls := audit("search", "--json").expectExit(t, 0, "").stdout.String()
	for line := range strings.Lines(calls) {
		if !strings.Contains(line, `"unsigned":{"proof":"api_key"`) || !strings.Contains(line, key.ID) || strings.Contains(line, `"signed"`) {
			t.Fatalf("this does not say that the key's call was unsigned: %s", line)
		}
	}
	var first struct{ Request string }
	succeed(t, json.NewDecoder(strings.NewReader(calls)).Decode(&first))
	audit("prove", "--request", first.Request).expectExit(t, 1, "was not signed")
	if kept := gateway.stderr.String() + calls + audit("changes").expectExit(t, 0, "").stdout.String(); strings.Contains(kept, key.Key) {
		t.Errorf("the key is on record:\n%s", kept)
	}
}

func TestStockClientsGetAllOfAnOpenMCPRoute(t *testing.T) {
	t.Parallel()
	s, key := initialise(t, nil, "--upstream", startConformanceServer(t)), newAPIKey(t)
	s.admitStock(key)
	s.edit("gateway.yaml", "    kind: mcp\n", "    kind: mcp\n"+opened)
	s.serve()
	s.asStockClient(t, key, "--import", "./api-key.js", "mcp.js", "https://"+s.gateway+"/mcp")
}

func TestStockStreamOutlastsRotationsOfBothKeys(t *testing.T) {
	t.Parallel()
	upstream, first, second := newTicker(), newAPIKey(t), newAPIKey(t)
	s := initialise(t, upstream)
	s.edit("gateway.yaml", "        operations:", "        api_keys: [{sm3: '"+first.SM3+"'}]\n        operations:")
	s.edit("gateway.yaml", "    kind: http\n", "    kind: http\n"+opened)
	gateway := s.serve()
	open := func(key apiKey, want int) io.Reader {
		request := testkit.Must(http.NewRequestWithContext(t.Context(), "GET", "http://"+s.gateway+"/http/ticks", nil))
		request.Header.Set("Authorization", "Bearer "+key.Key)
		response := testkit.Must(http.DefaultClient.Do(request))
		if response.StatusCode != want {
			t.Fatalf("got %s, want %d", response.Status, want)
		}
		return response.Body
	}
	open(second, 401)
	s.edit("gateway.yaml", "api_keys: [", "api_keys: [{sm3: '"+second.SM3+"'}, ")
	gateway.reload(t, reloaded)
	outgoing, lasting := open(first, 200), open(second, 200)

	succeed(t, keyfile.Generate(s.path("bank/next")))
	s.edit("gateway.yaml", "bank/sign.key.pem", "bank/next.key.pem")
	s.edit("gateway.yaml", ", {sm3: '"+first.SM3+"'}", "")
	gateway.reload(t, reloaded)
	if _, err := io.ReadAll(outgoing); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("the stream of the key that left ended with %v", err)
	}
	open(first, 401)
	close(upstream.stop)
	if _, err := io.ReadAll(lasting); err != nil {
		t.Errorf("the other stream ended with %v\n%s", err, &gateway.stderr)
	}
}

func walkStockClient(r *reader) {
	r.need("curl")
	r.atTheBank()
	r.swap("127.0.0.1:8443", r.gateway)
	digest := r.enter("key api", `sm3: "(\w{64})"`)
	r.swap("DIGEST", digest)
	r.swap("KEY_ID", digest[:32])
	r.amendFromPage("gateway.yaml")
	r.start("serve")
	r.enter("/http/rates", "USD/CNY")
	r.enter("/mcp", "not_open")
	r.enter("revoke", "revoked: key")
	r.enter("sleep", silently)
	r.enter("/http/rates", "has been revoked")
	r.enter("audit search", `demo-partner +service:demo-agent +/http/ GET +received unsigned`)
}
