package adapter_test

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/partner/callers"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

// serveOnly moves the local endpoint to one that has a list of callers.
func (p *partner) serveOnly(t *testing.T, list ...*callers.Caller) {
	server := httptest.NewServer(callers.List(list).Identify(p))
	t.Cleanup(server.Close)
	p.url = server.URL
}

// caller has its name, and "-token", as its token.
func caller(name string, operations ...string) *callers.Caller {
	c := &callers.Caller{Name: name, Token: name + "-token"}
	for _, text := range operations {
		c.Permits = append(c.Permits, testkit.Must(call.ParsePermit(text)))
	}
	return c
}

func withPlainRoute(c *adapter.Config) {
	c.Routes = append(c.Routes, adapter.Route{Path: "/http/", Kind: adapter.HTTP})
}

func TestOfficialClientsAreHeldToTheirOperations(t *testing.T) {
	p := startTokened(t, samplebank.Handler("http://inside.invalid").ServeHTTP)
	p.serveOnly(t, caller("clerk", "/mcp server/discover", "/mcp tools/call reconcile"), caller("lender", "/a2a/ GetAgentCard", "/a2a/ SendMessage"))
	clerk, lender := connect(t, p.url, bearing("clerk-token"), nil), agentAt(t, p.url, bearing("lender-token"))
	testkit.Must(reconcile(t.Context(), clerk))
	testkit.Must(lender.SendMessage(t.Context(), aLoan()))

	before := p.gateway.Forwarded.Load()
	if _, err := clerk.ListTools(t.Context(), nil); err == nil {
		t.Error("the clerk listed the tools")
	}
	for _, err := range lender.SendStreamingMessage(t.Context(), aLoan()) {
		if err == nil || !strings.Contains(err.Error(), "not among the operations of the caller lender") {
			t.Errorf("got %v", err)
		}
	}
	if p.log.Await(t, "operation=tools/list caller=clerk code=operation_not_listed"); p.gateway.Forwarded.Load() != before || strings.Contains(p.log.String(), "-token") {
		t.Errorf("the upstream had %d calls, and the log is\n%s", p.gateway.Forwarded.Load()-before, &p.log)
	}
}

func TestCallerAndUserTravelInSeparateHeaders(t *testing.T) {
	p := startTokened(t, answering("text/plain"), withPlainRoute, func(c *adapter.Config) { c.OAuth.ClientCredentials = false })
	p.serveOnly(t, caller("portal", "/http/ GET"))
	user := "Bearer " + p.AddUser("ann", nil)
	p.refused(t, "401 unknown_caller", "/http/", "Authorization", user)
	p.refused(t, "401 user_token_required", "/http/", "Authorization", "Bearer portal-token")
	p.expectGranted(t, 0)
	p.passes(t, callers.Header, "portal-token", "Authorization", user)
}

func TestWhatAListedCallerCannotHaveSigned(t *testing.T) {
	p := start(t, answering("application/json", "{}"), testbed.Options{}, withPlainRoute)
	p.serveOnly(t, caller("clerk", "/mcp tools/call reconcile", "/http/ GET"))
	reconciling := testbed.MCP(1, "tools/call", `{"name":"reconcile"}`)
	naming := func(names string) string { return strings.Replace(reconciling, `"name":"reconcile"`, names, 1) }
	for _, c := range []struct {
		request, body string
		headers       []string
		status        int
	}{
		{"POST /mcp", naming(`"name":"pay"`), nil, 403},
		{"POST /mcp", naming(`"name":"*"`), nil, 403},
		{"POST /mcp", naming(`"name":"reconcile","name":"pay"`), nil, 400},
		{"POST /mcp", naming(`"name":"reconcile","Name":"pay"`), nil, 400},
		{"POST /mcp", "[" + reconciling + "]", nil, 400},
		{"POST /mcp", reconciling, []string{"Mcp-Name", "pay"}, 400},
		{"POST /mcp", reconciling, []string{"Mcp-Method", "tools/list"}, 400},
		{"POST /http/", "", nil, 403},
		{"GET /a2a/tasks", "", nil, 403},
		{"GET /.well-known/agent-card.json", "", nil, 403},
		{"GET /http/../a2a/tasks", "", nil, 400},
		{"GET /http/%2e%2e/a2a/tasks", "", nil, 400},
		{"GET /other", "", nil, 404},
		{"GET /http/", "", []string{"Host", "rebound.example"}, 403},
		{"GET /http/", "", []string{"Host", "localhost.example"}, 403},
		{"GET /http/", "", []string{"Origin", "http://127.0.0.1.example"}, 403},
	} {
		method, target, _ := strings.Cut(c.request, " ")
		response, body, _ := p.fetch(method, target, c.body, append(c.headers, callers.Header, "clerk-token")...)
		if response.StatusCode != c.status || p.gateway.Forwarded.Load() > 0 || strings.Contains(p.gateway.Log.String(), "code=") {
			t.Errorf("%+v: got %s %s", c, response.Status, body)
		}
	}
	p.passes(t, "Authorization", "Bearer clerk-token", "Host", "LocalHost:1", "Origin", "http://[::1]:3000")
}
