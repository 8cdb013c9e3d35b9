package pipeline_test

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/partner/tokenclient"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
)

// A loginDesk gives the demo's app users, whose tokens are bound by DPoP.
type loginDesk struct {
	issuer *sampleissuer.Issuer
	url    string
	client *tokenclient.Client
}

func openLoginDesk(t *testing.T) loginDesk {
	server := httptest.NewUnstartedServer(nil)
	d := loginDesk{url: "http://" + server.Listener.Addr().String()}
	d.issuer = sampleissuer.New(d.url, "bank")
	d.issuer.AddClient(sampleissuer.Client{ID: "erp", Secret: "secret"})
	server.Config.Handler = d.issuer
	server.Start()
	t.Cleanup(server.Close)
	d.client = testkit.Must(tokenclient.New(tokenclient.Config{
		TokenEndpoint: d.url + sampleissuer.TokenPath, ClientID: "erp", ClientSecret: "secret", TokenExchange: true,
	}))
	return d
}

func (d loginDesk) register(f testbed.Folder) {
	f.Edit(devsetup.GatewayFile, "apps:\n  - id: "+devsetup.AppID,
		"issuers: [{name: desk, issuer: '"+d.url+"', audience: bank, timeout: 1m, jwks: {url: '"+d.url+sampleissuer.KeysPath+"'}}]\n"+
			"apps:\n  - id: "+devsetup.AppID+"\n    issuer: desk\n    client_ids: [erp]\n    tenants: [acme]\n    channel: api")
}

// headers show a new token of the user's, for one request.
func (d loginDesk) headers(a agent, request, user string, claims sampleissuer.Claims) []string {
	method, target, _ := strings.Cut(request, " ")
	token, shown := testkit.Must(d.client.Token(a.t.Context(), d.issuer.AddUser(user, claims))), http.Header{}
	if err := d.client.Present(token, shown, method, a.Partner.Gateway+target); err != nil {
		a.t.Error(err)
	}
	return of("Authorization", shown.Get("Authorization"), "DPoP", shown.Get("DPoP"))
}

// startVouched has an upstream that is behind the middleware, so its puppet sees only what that lets in.
// The tap sees each request before the middleware does.
func startVouched(t *testing.T, tap func(*http.Request)) (agent, loginDesk) {
	t.Parallel()
	desk, puppet, guarded := openLoginDesk(t), make(testbed.Puppet), http.NewServeMux()
	var key behind.Key
	a := agent{start(t, func(w http.ResponseWriter, r *http.Request) {
		if tap != nil {
			tap(r)
		}
		guarded.ServeHTTP(w, r)
	}, testbed.Options{Files: func(f testbed.Folder) {
		desk.register(f)
		key = testkit.Must(behind.ReadKey(f.Path(devsetup.ContextKeyFile)))
	}}), puppet}
	guarded.Handle("/", testkit.Must(behind.Require(behind.Options{Keys: []behind.Key{key}, Audience: a.Upstream.Listener.Addr().String()}))(puppet))
	t.Cleanup(a.Upstream.CloseClientConnections)
	return a, desk
}

// arrives sends a request, with further lines that are not signed, and returns what the upstream got.
func (a agent) arrives(request *testbed.Request, unsigned ...string) *testbed.Visit {
	a.t.Helper()
	answer := later(func() *http.Response { return a.dial().Send(request.Wire(unsigned...)) })
	v := a.expect(request.Method + " " + request.Target)
	v.Answer(200, "{}")
	if head, body := a.verify(request, answer()); head.Status != 200 {
		a.t.Fatalf("got %d %s", head.Status, body)
	}
	return v
}

func TestUpstreamIsToldWhoIsCalling(t *testing.T) {
	a, desk := startVouched(t, nil)
	const target = "/http/a%20b?q=%2F+&q=" // which any normalising would change
	claims := sampleissuer.Claims{"user_type": "corporate", "branch": "杭州", "data_scope": "own", "acr": "mfa"}
	for _, c := range []struct {
		headers []string
		want    behind.Context
	}{
		{nil, behind.Context{Subject: "service:demo-agent", Kind: "service", Proof: "key"}},
		{desk.headers(a, "POST "+target, "ann", claims), behind.Context{
			Subject: "ann", Kind: "user", Proof: "dpop", Actor: "erp", UserType: "corporate", Branch: "杭州", DataScope: "own", AuthStrength: "mfa",
		}},
	} {
		request := a.sign("POST", target, "the body", append(c.headers, "Content-Type", "text/plain", "X-Note", "a  b", "X-Empty", "")...)
		got, want := *behind.From(a.arrives(request).Context()), c.want
		want.ID, want.Issued, want.Expires = got.ID, got.Issued, got.Issued+30_000
		want.App, want.Tenant, want.Channel, want.Address = devsetup.AppID, "acme", "api", "127.0.0.1"
		want.RequestID, want.BodyDigest, want.KeyID = request.Digest().String(), request.BodyDigest.String(), request.KeyID.String()
		want.Audience, want.SignedHeaders = a.Upstream.Listener.Addr().String(), of("content-type", "x-empty", "x-note")
		if want.TokenID = got.TokenID; !reflect.DeepEqual(got, want) || (got.TokenID != "") != (want.Kind == "user") {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	}
}

func TestPartnersCredentialsAndClaimsStayAtTheGateway(t *testing.T) {
	a, desk := startVouched(t, nil)
	claimed := of(upstreamctx.Header, "Qifeng_Context", "Qifeng-Subject", "Cookie", "Forwarded", "X-Forwarded-For", "X-Forwarded-User",
		"X_Forwarded_Client_Cert", "X-Real-IP", "Bank_App_Id")
	var signed, unsigned []string
	for _, name := range claimed {
		signed, unsigned = append(signed, name, "admin"), append(unsigned, name+": admin")
	}
	unsigned = append(unsigned, "X-User: admin", "Proxy-Authorization: admin")
	ofProtocol := regexp.MustCompile(`(?i)^(a2a-version|mcp-(protocol-version|method|name))$`).MatchString

	for _, c := range []struct{ request, body string }{{"POST /http/", "{}"}, {"POST /mcp", toolCall}, {wholeSend, newTask}} {
		method, target, _ := strings.Cut(c.request, " ")
		sign := func(more ...string) *testbed.Request {
			return a.sign(method, target, c.body, append(desk.headers(a, c.request, "ann", nil), more...)...)
		}
		for _, v := range []*testbed.Visit{a.arrives(sign(signed...)), a.arrives(sign(), unsigned...)} {
			// The middleware has taken its own header, of which it allows just one.
			maps.DeleteFunc(v.Header, func(name string, _ []string) bool { return ofProtocol(name) })
			if got := slices.Sorted(maps.Keys(v.Header)); !slices.Equal(got, of("Accept-Encoding", "Content-Length")) {
				t.Errorf("%s: the upstream got %v", c.request, v.Header)
			}
			if got := behind.From(v.Context()); got.Subject != "ann" || got.Address != "127.0.0.1" || len(slices.DeleteFunc(got.SignedHeaders, ofProtocol)) > 0 {
				t.Errorf("%s: got %+v", c.request, got)
			}
		}
	}
}

func TestUpstreamRefusesWhatBypassesTheGateway(t *testing.T) {
	contexts := make(chan string, 10)
	a, _ := startVouched(t, func(r *http.Request) { contexts <- r.Header.Get(upstreamctx.Header) })
	request := a.sign("POST", "/http/pay", "100")
	a.arrives(request)
	used := upstreamctx.Header + ": " + <-contexts

	direct := func(target, body string, lines ...string) string {
		return strings.Replace(strings.TrimSuffix(request.Wire(lines...), "100"), "/http/pay", target, 1) + body
	}
	for reason, wire := range map[string]string{
		"has no":                 request.Wire(), // the partner's signature is nothing to the upstream
		"used before":            request.Wire(used),
		"another body":           direct("/http/pay", "999", used),
		"another method, target": direct("/http/close", "100", used),
	} {
		// Were one let in, the puppet would leave it unanswered.
		response := testbed.Dial(t, a.Upstream.Listener.Addr().String()).Send(wire)
		if got := string(testkit.Must(io.ReadAll(response.Body))); response.StatusCode != 403 || !strings.Contains(got, reason) {
			t.Errorf("got %s %s, want %q", response.Status, got, reason)
		}
	}
}

func TestGatewaysOwnCallsNameTheTasksCreator(t *testing.T) {
	a, desk := startVouched(t, nil)
	s, v := a.send(newTask, of(working), desk.headers(a, streamSend, "ann", nil)...)
	s.sees(t, "1 "+working)
	if behind.From(v.Context()).ByGateway {
		t.Error("the partner's call is marked as the gateway's")
	}
	expectOwn := func(request string) *testbed.Visit {
		t.Helper()
		v := a.expect(request)
		if got := behind.From(v.Context()); !got.ByGateway || got.Subject != "ann" || got.Tenant != "acme" || v.Header.Get("Authorization") != "" {
			t.Errorf("%s: got %+v", request, got)
		}
		return v
	}
	a.Restart() // so the caller comes from the ledger
	expectOwn(subscribeTo).Send(working)
	a.revoke(revocation.App, devsetup.AppID)
	expectOwn(cancelTask).Answer(200, testbed.BareTask("t", "CANCELED"))
	a.Log.Await(t, "it has stopped")
}

func TestNoContextWithoutAKey(t *testing.T) {
	a := startAgent(t, testbed.Options{Files: func(f testbed.Folder) {
		f.Edit(devsetup.GatewayFile, "upstream_context:", "")
		f.Edit(devsetup.GatewayFile, "master_key: "+devsetup.MasterKeyFile, "")
	}})
	if got := a.arrives(a.sign("GET", "/http/", "", upstreamctx.Header, "v1.a.b")).Header.Values(upstreamctx.Header); got != nil {
		t.Errorf("the upstream got %q", got)
	}
}
