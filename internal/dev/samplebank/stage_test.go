package samplebank_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// A layer is one protection, which a scene can take away.
type layer func(testbed.Folder)

// Each of these takes one away.
var (
	noPolicy   layer = func(f testbed.Folder) { f.Write("policy.cedar", "permit (principal, action, resource);") }
	noAudience layer = func(f testbed.Folder) { f.Edit("tools.yaml", "for:", "#") }
	noBinding  layer = func(f testbed.Folder) { f.Edit("tools.yaml", "bind:", "#"); f.Edit("tools.yaml", "bind:", "#") }
	noMasking  layer = func(f testbed.Folder) {
		f.Edit(devsetup.GatewayFile, "kind: mcp", "kind: mcp\n    guard: {rules: [{detect: [card, id_number, mobile], action: pass}]}")
	}
)

// A stage is the sample bank behind its issuer, a gateway and an adapter.
type stage struct {
	*testbed.Gateway
	t         *testing.T
	issuer    *sampleissuer.Issuer
	adapter   *adapter.Adapter
	toolCalls atomic.Int64 // that reached the bank
}

func read(path string) string { return string(testkit.Must(os.ReadFile(path))) }

func setStage(t *testing.T, without ...layer) *stage {
	t.Parallel()
	login := httptest.NewUnstartedServer(nil)
	loginURL := "http://" + login.Listener.Addr().String()
	s := &stage{t: t, issuer: sampleissuer.New(loginURL, "agents")}
	s.issuer.AddClient(sampleissuer.Client{ID: "assistant", Secret: "its secret"})
	login.Config.Handler = s.issuer
	login.Start()
	t.Cleanup(login.Close)

	bank := samplebank.Handler("")
	s.Gateway = testbed.Start(t, func(w http.ResponseWriter, r *http.Request) {
		body := testkit.Must(io.ReadAll(r.Body))
		if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte("tools/call")) {
			s.toolCalls.Add(1)
		}
		bank.ServeHTTP(w, r)
	}, testbed.Options{Files: func(f testbed.Folder) {
		f.Write("tools.yaml", read("testdata/tools.yaml"))
		f.Write("policy.cedar", read(f.Path("policy.cedar"))+read("testdata/branches.cedar"))
		f.Edit(devsetup.GatewayFile, "\napps:", "\nissuers: [{name: bank, issuer: "+loginURL+", audience: agents, timeout: 20s, jwks: {url: "+loginURL+"/jwks}}]\napps:")
		f.Edit(devsetup.GatewayFile, "    encryption_keys:", "    issuer: bank\n    client_ids: [assistant]\n    encryption_keys:")
		f.Edit(devsetup.GatewayFile, "kind: mcp", `kind: mcp
    catalogue: {tools: tools.yaml, pins: pins.json, closed: true}`)
		for _, takeAway := range without {
			takeAway(f)
		}
		pinTools(t, f)
	}})

	s.adapter = testkit.Must(adapter.New(adapter.Config{
		Gateway: s.Partner.Gateway, AppID: s.Partner.AppID, Signer: s.Partner.SigningKey.Software, BankKeys: s.Partner.BankKeys,
		Routes: []adapter.Route{{Path: "/mcp", Kind: adapter.MCP}},
		OAuth:  &adapter.OAuth{TokenEndpoint: loginURL + sampleissuer.TokenPath, ClientID: "assistant", ClientSecret: "its secret", TokenExchange: true},
	}))
	return s
}

func pinTools(t *testing.T, f testbed.Folder) {
	client := upstream.NewClient(testkit.Must(config.LoadUpstreams(f.Path(devsetup.GatewayFile))).Routes[0], nil)
	defer client.Close()
	pins := catalogue.Pins{}
	err := catalogue.EachOffered(t.Context(), client, catalogue.Tools, func(name string, definition []byte) {
		pins[name] = testkit.Must(catalogue.NewPin(catalogue.Tools, definition))
	})
	if err != nil || (catalogue.PinSet{pins}).Write(f.Path("pins.json")) != nil {
		t.Fatal(err)
	}
}

// A person has logged in, and uses an agent built on the official client.
type person struct {
	*stage
	token   string
	session *mcp.ClientSession
}

func (s *stage) logIn(subject string, claims sampleissuer.Claims) *person {
	p := &person{stage: s, token: s.issuer.AddUser(subject, claims)}
	transport := &mcp.StreamableClientTransport{Endpoint: "http://localhost/mcp", HTTPClient: &http.Client{Transport: p}}
	p.session = testkit.Must(mcp.NewClient(&mcp.Implementation{Name: "assistant"}, nil).Connect(s.t.Context(), transport, nil))
	s.t.Cleanup(func() { _ = p.session.Close() })
	return p
}

func (p *person) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+p.token)
	return p.adapter.RoundTrip(r)
}

func (p *person) sees(want string) {
	p.t.Helper()
	var names []string
	for tool, err := range p.session.Tools(p.t.Context(), nil) {
		names = append(names, testkit.Must(tool, err).Name)
	}
	if got := strings.Join(names, " "); got != want {
		p.t.Errorf("the tools are %q, want %q", got, want)
	}
}

func (p *person) call(tool string, arguments map[string]any) (*mcp.CallToolResult, error) {
	return p.session.CallTool(p.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
}

// reads returns all of a result, as JSON.
func (p *person) reads(tool, customer string) string {
	return string(testkit.Must(json.Marshal(testkit.Must(p.call(tool, about(customer))))))
}

func (p *person) isRefused(why, tool string, arguments map[string]any) {
	p.t.Helper()
	before := p.toolCalls.Load()
	if _, err := p.call(tool, arguments); err == nil || !strings.Contains(err.Error(), why) || p.toolCalls.Load() != before {
		p.t.Errorf("%s %v: got %v, want %q and no call to the bank", tool, arguments, err, why)
	}
}

func about(customer string) map[string]any { return map[string]any{"customer": customer} }
