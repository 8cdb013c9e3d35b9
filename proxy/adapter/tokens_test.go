package adapter_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/samplebank"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
)

const clientSecret = "the client's secret"

// A tokened partner reaches its gateway and issuer over mutual TLS. Its key
// stands for no service, so nothing passes without a token.
type tokened struct {
	*partner
	*sampleissuer.Issuer
	down       atomic.Bool  // the token endpoint
	turnedAway atomic.Int64 // while it was down
}

func startTokened(t *testing.T, upstream http.HandlerFunc, changes ...func(*adapter.Config)) *tokened {
	p, bank, partners := new(tokened), devca.New("bank"), devca.New("partners")
	server, ours := bank.Server("127.0.0.1"), partners.Client("agent")
	clientTLS := &tls.Config{RootCAs: bank.Pool(), Certificates: ours.TLS()}

	issuer := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.down.Load() && r.URL.Path == sampleissuer.TokenPath {
			p.turnedAway.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			p.ServeHTTP(w, r)
		}
	}))
	url := "https://" + issuer.Listener.Addr().String()
	p.Issuer = sampleissuer.New(url, "bank")
	p.register(nil)
	issuer.TLS = &tls.Config{Certificates: server.TLS(), ClientAuth: tls.RequestClientCert}
	issuer.StartTLS()
	t.Cleanup(issuer.Close)

	files := func(f testbed.Folder) {
		f.Keep(map[string]*devca.Identity{"bank-ca": &bank.Identity, "partners-ca": &partners.Identity, "gateway": server, "agent": ours})
		f.Edit(devsetup.GatewayFile, "\nauthorities:", fmt.Sprintf(tokenSettings, url))
		f.Edit(devsetup.GatewayFile, "\napps:\n  - id: "+devsetup.AppID, tokenApp)
		f.Edit(devsetup.GatewayFile, "\n    encryption_keys:\n      - public_key: partner/enc.pub.pem", "")
		f.Edit(devsetup.GatewayFile, "- public_key: partner/sign.pub.pem", "- public_key: partner/enc.pub.pem") // a key that signs nothing
	}
	p.partner = start(t, upstream, testbed.Options{Files: files}, append([]func(*adapter.Config){func(c *adapter.Config) {
		c.Gateway, c.TLS = strings.Replace(c.Gateway, "http:", "https:", 1), clientTLS
		c.OAuth = &adapter.OAuth{
			TokenEndpoint: url + sampleissuer.TokenPath, ClientID: "client", ClientSecret: clientSecret, TLS: clientTLS,
			ClientCredentials: true, TokenExchange: true,
		}
	}}, changes...)...)
	t.Cleanup(func() {
		if log := p.log.String() + p.gateway.Log.String(); strings.Contains(log, "eyJ") || strings.Contains(log, clientSecret) {
			t.Errorf("a token or secret is in the log:\n%s", log)
		}
	})
	return p
}

const tokenSettings = `
channel:
  tls: {certificate: gateway.pem, private_key: gateway.key.pem}
  clients: {ca: partners-ca.pem, without_crl: true}
issuers:
  - {name: sample, issuer: "%s", audience: bank, jwks: {url: "%[1]s/jwks"}, tls: {ca: bank-ca.pem}, consent_optional: true}
authorities:
  - bank.invalid`

const tokenApp = `
apps:
  - id: ` + devsetup.AppID + `
    certificates: [{file: agent.pem}]
    issuer: sample
    client_ids: [client]
    signing_keys: [{public_key: partner/sign.pub.pem}]`

// register sets what the client's tokens claim from now on.
func (p *tokened) register(claims sampleissuer.Claims) {
	p.AddClient(sampleissuer.Client{ID: "client", Secret: clientSecret, Claims: claims})
}

// expiringSoon gives the adapter a token that lasts seconds, though it is told of minutes.
func (p *tokened) expiringSoon(t *testing.T, headers ...string) (expiry time.Time) {
	expiry = time.Now().Add(4 * time.Second).Truncate(time.Second)
	p.register(sampleissuer.Claims{"exp": expiry.Unix()})
	p.refused(t, "404 no_route", "/nowhere", headers...)
	p.register(nil)
	return expiry
}

// refused requires a status and a text, and that the upstream saw nothing.
func (p *partner) refused(t *testing.T, want, target string, headers ...string) {
	t.Helper()
	before := p.gateway.Forwarded.Load()
	response, body, _ := p.fetch("GET", target, "", headers...)
	if status, text, _ := strings.Cut(want, " "); response.Status[:3] != status || !strings.Contains(body, text) || p.gateway.Forwarded.Load() != before {
		t.Errorf("got %s %s after %d calls; want %s", response.Status, body, p.gateway.Forwarded.Load()-before, want)
	}
}

func (p *partner) passes(t *testing.T, headers ...string) {
	t.Helper()
	before := p.gateway.Forwarded.Load()
	if response, body, _ := p.fetch("GET", "/http/%E5%8D%8E?a=b", "", headers...); response.StatusCode != 200 || p.gateway.Forwarded.Load() != before+1 {
		t.Errorf("got %s %s after %d calls", response.Status, body, p.gateway.Forwarded.Load()-before)
	}
}

func (p *tokened) expectGranted(t *testing.T, want int) {
	t.Helper()
	if got := p.Granted(); got != want {
		t.Errorf("%d tokens were granted, not %d", got, want)
	}
}

func bearing(token string) *http.Client {
	return &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+token)
		return http.DefaultTransport.RoundTrip(r)
	})}
}

func agentAt(t *testing.T, url string, client *http.Client) *a2aclient.Client {
	card := testkit.Must(agentcard.NewResolver(client).Resolve(t.Context(), url))
	return testkit.Must(a2aclient.NewFromCard(t.Context(), card, a2aclient.WithRESTTransport(client)))
}

func aLoan() *a2a.SendMessageRequest {
	return &a2a.SendMessageRequest{Message: a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart("a loan"))}
}

func TestOfficialClientsWithTheAdaptersTokens(t *testing.T) {
	for binding, certificateBound := range map[string]bool{"DPoP": false, "certificate": true} {
		t.Run(binding, func(t *testing.T) {
			bank := samplebank.Handler("http://inside.invalid")
			p := startTokened(t, func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Authorization")+r.Header.Get("DPoP") != "" {
					t.Error("a token reached the upstream")
				}
				bank.ServeHTTP(w, r)
			}, func(c *adapter.Config) { c.OAuth.CertificateBound = certificateBound })
			p.RequireNonce("n1")
			if result, err := reconcile(t.Context(), connect(t, p.url, nil, nil)); err != nil || result.IsError {
				t.Errorf("as the client itself: got %+v, %v", result, err)
			}

			ann, bob := agentAt(t, p.url, bearing(p.AddUser("ann", nil))), agentAt(t, p.url, bearing(p.AddUser("bob", nil)))
			hers := &a2a.GetTaskRequest{ID: testkit.Must(ann.SendMessage(t.Context(), aLoan())).(*a2a.Task).ID}
			for who, client := range map[string]*a2aclient.Client{"ann": ann, "bob": bob, "the client": agentAt(t, p.url, new(http.Client))} {
				if _, err := client.GetTask(t.Context(), hers); (err == nil) != (who == "ann") {
					t.Errorf("%s reading ann's task: %v", who, err)
				}
			}
			p.expectGranted(t, 3)
		})
	}
}

func TestNothingIsSentWithoutTheRightToken(t *testing.T) {
	p := startTokened(t, answering("text/plain"))
	p.refused(t, "401 user_token_refused", "/http/", "Authorization", "Bearer eyJunknown")
	user := "Bearer " + p.AddUser("ann", nil)
	for _, odd := range [][]string{{"Authorization", ""}, {"Authorization", "Bearer"}, {"Authorization", "Basic YTpi"}, {"Authorization", user, "Authorization", user}} {
		p.refused(t, "401 user_token_required", "/http/", odd...)
	}
	p.down.Store(true)
	p.refused(t, "503 token_unavailable", "/http/")
	p.expectGranted(t, 0)

	for want, change := range map[string]func(*adapter.Config){
		"401 user_token_required": func(c *adapter.Config) { c.OAuth.ClientCredentials = false },
		"502 invalid_client":      func(c *adapter.Config) { c.OAuth.ClientSecret += "!" },
		"503 unknown authority":   func(c *adapter.Config) { c.OAuth.TLS = nil },
		"401 no_token":            func(c *adapter.Config) { c.OAuth = nil },
	} {
		startTokened(t, nil, change).refused(t, want, "/http/")
	}
	startTokened(t, nil, func(c *adapter.Config) { c.OAuth.TokenExchange = false }).refused(t, "400 user_token_unexpected", "/http/", "Authorization", user)
}

func TestAChallengeIsAnsweredOnceAndAnUpstreams401Never(t *testing.T) {
	p := startTokened(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", `DPoP error="invalid_token"`)
		w.WriteHeader(http.StatusUnauthorized)
	})
	p.register(sampleissuer.Claims{"aud": "another bank"})
	p.refused(t, "401 invalid_token", "/http/")
	p.expectGranted(t, 2)

	p.register(nil)
	if response, _, _ := p.fetch("POST", "/http/", "pay"); response.StatusCode != 401 || p.gateway.Forwarded.Load() != 1 {
		t.Errorf("got %s after %d calls", response.Status, p.gateway.Forwarded.Load())
	}
	p.expectGranted(t, 3)
}

func TestTokenThatExpiredBeforeTheCallIsReplaced(t *testing.T) {
	t.Parallel()
	p := startTokened(t, answering("text/plain"))
	time.Sleep(time.Until(p.expiringSoon(t)))
	p.passes(t)
	p.gateway.Log.Await(t, "status=401")
	p.expectGranted(t, 2)
}

func TestCallThatExpiresInFlightIsNotSentAgain(t *testing.T) {
	t.Parallel()
	p := startTokened(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	p.expiringSoon(t)
	var calls sync.WaitGroup
	bodies := map[string]string{"/http/pay": "", send: message, "/mcp": testbed.MCP(1, "tools/call", `{"name":"pay"}`)}
	for target, body := range bodies {
		calls.Go(func() {
			if response, got, _ := p.fetch("POST", target, body); response.StatusCode != 403 || !strings.Contains(strings.ToLower(got), `"expired"`) {
				t.Errorf("%s: got %s %s", target, response.Status, got)
			}
		})
	}
	if calls.Wait(); p.gateway.Forwarded.Load() != int64(len(bodies)) {
		t.Errorf("the upstream had %d calls", p.gateway.Forwarded.Load())
	}
	p.expectGranted(t, 1)
	p.gateway.Upstream.CloseClientConnections() // or the gateway waits for the task at shutdown
}

func TestTaskStreamOutlivesItsTokenAndAnOutageOfTheIssuer(t *testing.T) {
	t.Parallel()
	puppet := make(testbed.Puppet)
	p := startTokened(t, puppet.ServeHTTP)
	user := p.AddUser("ann", nil)
	p.expiringSoon(t, "Authorization", "Bearer "+user)
	p.down.Store(true)

	visits := make(chan *testbed.Visit, 1)
	go func() { visits <- (<-puppet).Send(story[:2]...) }()
	var kinds []string
	for event, err := range a2aclient.NewRESTTransport(testkit.Must(url.Parse(p.url+"/a2a")), bearing(user)).SendStreamingMessage(t.Context(), a2aclient.ServiceParams{"A2A-Version": {"1.0"}}, aLoan()) {
		if kinds = append(kinds, fmt.Sprintf("%T", testkit.Must(event, err))); len(kinds) == 2 {
			p.log.Await(t, "resuming a stream")
			(<-visits).Send(story[2:]...).Close()
			before := p.turnedAway.Load()
			testkit.Eventually(t, "a try fails", func() bool { return p.turnedAway.Load() > before })
			p.down.Store(false)
		}
	}
	const want = "[*a2a.Task *a2a.TaskArtifactUpdateEvent *a2a.TaskArtifactUpdateEvent *a2a.TaskStatusUpdateEvent]"
	if fmt.Sprint(kinds) != want || p.gateway.Forwarded.Load() != 1 {
		t.Errorf("got %v after %d calls", kinds, p.gateway.Forwarded.Load())
	}
	p.expectGranted(t, 2)
}

func TestStreamsThatEndWithTheirToken(t *testing.T) {
	t.Parallel()
	p := startTokened(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		answering(sse.MediaType, "data: "+story[0]+"\n\n")(w, r)
		<-r.Context().Done()
	})
	user := p.AddUser("ann", nil)
	p.expiringSoon(t, "Authorization", "Bearer "+user)
	p.Deactivate(user)
	var calls sync.WaitGroup
	for target, c := range map[string]struct{ body, want string }{
		send:   {message, "USER_TOKEN_REFUSED"},
		"/mcp": {testbed.MCP(1, "server/discover", `{}`), `"expired"`},
	} {
		calls.Go(func() {
			if _, got, _ := p.fetch("POST", target, c.body, "Authorization", "Bearer "+user); !strings.Contains(got, story[0]) || !strings.Contains(got, c.want) {
				t.Errorf("%s: got %s", target, got)
			}
		})
	}
	if calls.Wait(); p.gateway.Forwarded.Load() != 2 {
		t.Errorf("the upstream had %d calls", p.gateway.Forwarded.Load())
	}
	p.expectGranted(t, 1) // and none with the client's own rights
}

func TestFailedHandshakeIsReportedAndNotRetried(t *testing.T) {
	for cause, change := range map[string]func(*tls.Config){
		"unknown authority":    func(c *tls.Config) { c.RootCAs = devca.New("bank").Pool() },
		"certificate required": func(c *tls.Config) { c.Certificates = nil },
	} {
		p := startTokened(t, nil, func(c *adapter.Config) { c.TLS = c.TLS.Clone(); change(c.TLS) })
		response, _, _ := p.fetch("POST", send, message)
		if log := p.log.String(); response.StatusCode != 502 || !strings.Contains(log, cause) || strings.Contains(log, "resuming") || p.gateway.Forwarded.Load() != 0 {
			t.Errorf("%s: got %s, and the log\n%s", cause, response.Status, log)
		}
	}
}

func TestThroughATunnelSignaturesAndProofsNameTheBank(t *testing.T) {
	tunnel := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = tunnel.Close() }()
	var far tls.Dialer
	p := startTokened(t, answering("text/plain"), func(c *adapter.Config) {
		far.Config, c.TLS, c.Gateway, c.Tunnel = c.TLS, nil, "https://Bank.invalid:443", tunnel.Addr().String()
	})
	go func() {
		in := testkit.Must(tunnel.Accept())
		out := testkit.Must(far.Dial("tcp", p.gateway.Address))
		go func() { _, _ = io.Copy(out, in); _ = out.Close() }()
		_, _ = io.Copy(in, out)
		_ = in.Close()
	}()
	p.passes(t)
}
