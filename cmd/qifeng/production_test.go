package main

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// supplyDevice puts a simulated device in place of a config's example.
func (s *setup) supplyDevice(config, stem string) {
	devices := s.simulate(s.t.TempDir(), stem+".key.pem").devices()
	example := regexp.MustCompile(`(?m)^ +- pin_file.*\n.*\n`).FindString(string(testkit.Must(os.ReadFile(s.path(config)))))
	s.edit(config, example, devices)
}

// supplyFiles writes the keys and certificates that a production set-up lacks.
func (s *setup) supplyFiles() {
	succeed(s.t, errors.Join(keyfile.Generate(s.path("bank/sign")), keyfile.Generate(s.path("partner/sign")), keyfile.Generate(s.path("partner/enc"))))
	s.supplyCertificates()
}

func (s *setup) supplyCertificates() {
	ca := devca.New("bank")
	succeed(s.t, errors.Join(ca.Server("127.0.0.1").Write(s.path("bank/tls")), ca.Client("partner").Write(s.path("partner/tls"))))
	s.write("bank/tls-ca.pem", string(ca.PEM()))
	s.write("bank/clients-ca.pem", string(ca.PEM()))
	s.write("bank/clients.crl", string(ca.CRL(time.Now().Add(time.Hour))))
}

func TestProductionSetUpRunsOnceItIsSupplied(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.Method == http.MethodGet {
			_, _ = io.WriteString(w, testbed.Card("officer"))
			return
		}
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":1,"result":{"tools":[]}}`)
	}))
	defer upstream.Close()
	s := &setup{t: t, dir: t.TempDir(), gateway: testkit.FreeAddress(), adapter: testkit.FreeAddress()}
	launch(t, "init", s.dir, "--production", "--authority", s.gateway, "--listen", s.gateway, "--adapter-listen", s.adapter, "--upstream", upstream.URL).expectExit(t, 0, "")
	absent(t, s.path("*/*.pem"))
	launch(t, "serve", "-c", s.path("gateway.yaml")).expectExit(t, 1, "bank/tls.pem").expectExit(t, 1, "bank/tls.key.pem")

	token := strings.Repeat("ab", 32)
	s.supplyFiles()
	s.write("partner/first-agent.token", token+"\n")
	s.supplyDevice("gateway.yaml", "bank/sign")
	s.supplyDevice("adapter.yaml", "partner/sign")
	launch(t, "serve", "-c", s.path("gateway.yaml")).expectExit(t, 1, "qifeng card pin")
	launch(t, "card", "pin", "-c", s.path("gateway.yaml")).expectExit(t, 0, "")
	s.serve("--first-start")
	s.serveAdapter()

	card := testkit.Must(http.NewRequest("GET", "http://"+s.adapter+"/.well-known/agent-card.json", nil))
	card.Header.Set("Authorization", "Bearer "+token)
	matches(t, string(testkit.Must(io.ReadAll(testkit.Must(http.DefaultClient.Do(card)).Body))), `"name":"officer"`)

	for _, c := range []struct {
		token, method string
		want          int
	}{{token, "tools/list", 200}, {"", "tools/list", 401}, {token, "prompts/list", 403}} {
		request := testkit.Must(http.NewRequest("POST", "http://"+s.adapter+"/mcp", strings.NewReader(testbed.MCP(1, c.method, "{}"))))
		request.Header.Set("Mcp-Protocol-Version", "2026-07-28")
		request.Header.Set("Mcp-Method", c.method)
		request.Header.Set("Authorization", "Bearer "+c.token)
		if response := testkit.Must(http.DefaultClient.Do(request)); response.StatusCode != c.want {
			t.Errorf("%s: got %s %s", c.method, response.Status, testkit.Must(io.ReadAll(response.Body)))
		}
	}
}
