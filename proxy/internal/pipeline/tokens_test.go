package pipeline_test

import (
	"bufio"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

type claims = sampleissuer.Claims

// The ways to verify a token, as in gateway.yaml. ISSUER stands for the issuer's URL.
const (
	byJWKS          = "jwks: {url: ISSUER/jwks}"
	byIntrospection = "introspection: {url: ISSUER/introspect, client_id: gateway, client_secret_file: issuer.secret, cache: 1ms}"
)

const (
	plainGet     = "GET /http/"
	metadataPath = "/.well-known/oauth-protected-resource"
)

// A portal is an app with users. Its key is also a service's that may do
// anything, so each refusal shows too that a bad token does not fall back on that.
type portal struct {
	agent
	issuer     *sampleissuer.Issuer
	issuerURL  string
	issuerDown *atomic.Bool
	holder     *sampleissuer.Holder
	// overTLS is how to connect, if the gateway has TLS.
	overTLS *tls.Config
}

func startPortal(t *testing.T, way string, changes ...func(testbed.Folder)) portal {
	server := httptest.NewUnstartedServer(nil)
	p := portal{issuerURL: "http://" + server.Listener.Addr().String(), issuerDown: new(atomic.Bool), holder: sampleissuer.NewHolder()}
	issuer, down := sampleissuer.New(p.issuerURL, "agents"), p.issuerDown
	issuer.AddClient(sampleissuer.Client{ID: "gateway", Secret: "open sesame"})
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusBadGateway)
		} else {
			issuer.ServeHTTP(w, r)
		}
	})
	server.Start()
	t.Cleanup(server.Close)

	p.issuer, p.agent = issuer, startAgent(t, testbed.Options{
		Files: func(f testbed.Folder) {
			f.Write("issuer.secret", "open sesame\n")
			entry := strings.ReplaceAll("{name: bank, issuer: ISSUER, audience: agents, timeout: 20s, "+way+"}", "ISSUER", p.issuerURL)
			f.Edit(devsetup.GatewayFile, "\napps:", "\nissuers: ["+entry+"]\napps:")
			f.Edit(devsetup.GatewayFile, "    encryption_keys:", "    issuer: bank\n    client_ids: [portal]\n    tenants: [acme]\n    encryption_keys:")
			for _, change := range changes {
				change(f)
			}
		},
		Config: func(c *config.Gateway) {
			c.Routes[2].Bind = call.Bindings{Accounts: call.Places{{"?account"}}, Shared: true}
			c.Partners["rival"].ClientIDs, c.Partners["rival"].Services = of("rival"), nil
			addApp(c, "unattended")
			c.Partners["unattended"].IssuerName = ""
		},
	})
	return p
}

func recheckEachSecond(f testbed.Folder) {
	f.Edit(devsetup.GatewayFile, "\npolicy:", "\npolicy:\n  recheck_interval: 1s")
}

func eachWay(t *testing.T, test func(*testing.T, portal), changes ...func(testbed.Folder)) {
	t.Parallel()
	for name, way := range map[string]string{"jwks": byJWKS, "introspection": byIntrospection} {
		t.Run(name, func(t *testing.T) { test(t, startPortal(t, way, changes...)) })
	}
}

func unixIn(d time.Duration) int64 { return time.Now().Add(d).Unix() }

// token is a user's, bound to the holder, with changes.
func (p portal) token(changes claims) string {
	all := claims{"sub": "li", "client_id": "portal", "consent_exp": unixIn(time.Hour), "accounts": of("A"), "cnf": p.holder.Confirmation()}
	maps.Copy(all, changes)
	return p.issuer.Mint(all)
}

func (p portal) url(target string) string {
	return p.Config.Channel.Scheme() + "://" + p.Address + target
}

func (p portal) proof(request, token string, changes claims) string {
	method, target, _ := strings.Cut(request, " ")
	path, _, _ := strings.Cut(target, "?")
	return p.holder.Proof(method, p.url(path), token, changes)
}

// shows returns the headers that go with a token.
func (p portal) shows(request, token string) []string {
	return asDPoP(token, p.proof(request, token, nil))
}

func asDPoP(token, proof string) []string { return of("Authorization", "DPoP "+token, "DPoP", proof) }
func asBearer(token string) []string      { return of("Authorization", "Bearer "+token) }

func (p portal) connect() *testbed.Conn {
	conn := p.dial()
	if p.overTLS != nil {
		conn.Conn = tls.Client(conn.Conn, p.overTLS)
		conn.Reader = bufio.NewReader(conn.Conn)
	}
	return conn
}

func (p portal) get(request string, headers []string) (*envelope.Head, string) {
	signed := p.sign("GET", strings.TrimPrefix(request, "GET "), "", headers...)
	return p.verify(signed, p.connect().Send(signed.Wire()))
}

// passes returns what the upstream was told of the caller, which is never the token.
func (p portal) passes(request string, headers []string) *upstreamctx.Context {
	p.t.Helper()
	outcome := later(func() int { head, _ := p.get(request, headers); return head.Status })
	v := p.expect(request)
	v.Answer(200, "{}")
	if status := outcome(); status != 200 {
		p.t.Errorf("got %d", status)
	}
	p.keepsSecret("the upstream's request", fmt.Sprint(v.Header), headers)
	return testkit.Must(upstreamctx.Open(v.Method, v.RequestURI, v.Header, []*upstreamctx.Signer{p.Config.Voucher.Signer(v.Host)}))
}

// stops requires a sealed refusal of which the upstream hears nothing.
func (p portal) stops(status int, why, request string, headers []string) *envelope.Head {
	p.t.Helper()
	before := p.Forwarded.Load()
	head, body := p.get(request, headers)
	if forwarded := p.Forwarded.Load() - before; head.Status != status || !strings.Contains(body, why) || forwarded != 0 {
		p.t.Errorf("got %d %s and %d forwarded, want %d %s and none", head.Status, body, forwarded, status, why)
	}
	p.keepsSecret("the refusal or the log", fmt.Sprint(head.Headers, body, p.Log.String()), headers)
	return head
}

// challenges requires a 401 whose challenge the MCP SDK can read.
func (p portal) challenges(code, why string, headers []string) {
	p.t.Helper()
	header := p.stops(401, why, plainGet, headers).Headers["www-authenticate"]
	got, err := oauthex.ParseWWWAuthenticate(of(header))
	if err != nil || len(got) != 2 || got[0].Params["error"] != code || got[0].Params["resource_metadata"] != p.url(metadataPath+"/http") {
		p.t.Errorf("%s: got the challenge %s, %v; want %q", why, header, err, code)
	}
}

func (p portal) keepsSecret(what, text string, headers []string) {
	p.t.Helper()
	for pair := range slices.Chunk(headers, 2) {
		if secret := pair[1][strings.LastIndex(pair[1], " ")+1:]; len(secret) > 40 && strings.Contains(text, secret) {
			p.t.Errorf("%s holds the %s header", what, pair[0])
		}
	}
}

func (p portal) startsTask(token string) (stream, *testbed.Visit, envelope.Cursor) {
	p.t.Helper()
	s, v := p.send(newTask, of(working), p.shows(streamSend, token)...)
	return s, v, s.sees(p.t, "1 "+working)
}

// resumesTask requires that the task ran on, and that nobody asked to cancel it.
func (p portal) resumesTask(v *testbed.Visit, after envelope.Cursor) {
	p.t.Helper()
	v.Send(chunk("t", "x"))
	s := p.stream(subscribeTo, "", append(p.shows(subscribeTo, p.token(nil)), "Last-Event-ID", after.String())...)
	s.sees(p.t, "2 "+chunk("t", "x"))
	if calls := p.Forwarded.Load(); calls != 1 {
		p.t.Errorf("the upstream had %d calls", calls)
	}
}

func TestATokenTellsWhoIsCalling(t *testing.T) {
	eachWay(t, func(t *testing.T, p portal) {
		token := p.token(claims{"act": claims{"sub": "assistant"}, "channel": "web", "user_type": "corporate", "branch": "001", "data_scope": "own", "acr": "mfa"})
		const own, others = "GET /http/?account=A", "GET /http/?account=B"
		c := p.passes(own, append(p.shows(own, token), "X-Tenant", "other", "X-Branch", "002"))
		got := of(c.Kind, c.Proof, c.App, c.Tenant, c.Subject, c.Actor, c.Channel, c.UserType, c.Branch, c.DataScope, c.AuthStrength)
		if !slices.Equal(got, of("user", "dpop", devsetup.AppID, "acme", "li", "assistant", "web", "corporate", "001", "own", "mfa")) {
			t.Errorf("the upstream was told %q", got)
		}
		p.stops(403, "denied", others, p.shows(others, token))
	})
}

func TestBadTokensAreChallenged(t *testing.T) {
	eachWay(t, func(_ *testing.T, p portal) {
		for why, changes := range map[string]claims{
			"iss is not":                  {"iss": "https://other.example"},
			"aud does not include":        {"aud": "other"},
			"has no exp":                  {"exp": nil},
			"consent has expired":         {"consent_exp": unixIn(-time.Second)},
			"has no consent_exp":          {"consent_exp": nil},
			"has no sub":                  {"sub": nil},
			"sub must be text":            {"sub": "li\r\nBank-Subject: wang"},
			"form of a service principal": {"sub": "service:demo-agent"},
			"not issued to a client":      {"client_id": "rival"},
			"more than one hop":           {"act": claims{"sub": "a", "act": claims{"sub": "b"}}},
			"not for a tenant":            {"tenant": "other"},
			"accounts one by one":         {"accounts": of("*")},
		} {
			p.challenges("invalid_token", why, p.shows(plainGet, p.token(changes)))
		}
		token := p.token(nil)
		p.challenges("invalid_token", "bare bearer", asBearer(p.token(claims{"cnf": nil})))
		p.challenges("invalid_token", "its scheme must be DPoP", asBearer(token))
		p.challenges("invalid_token", "scheme DPoP or Bearer", of("Authorization", "Basic "+token))

		rival, unattended := p, p
		rival.agent, unattended.agent = p.rival(), p.as("unattended")
		rival.challenges("", "no_token", nil)
		rival.challenges("invalid_token", "not issued to a client of app rival", p.shows(plainGet, token))
		unattended.challenges("invalid_token", "no token issuer", p.shows(plainGet, token))
		p.passes(plainGet, p.shows(plainGet, token))
	})
}

func TestTokensThatTheIssuerDoesNotStandBehindAreChallenged(t *testing.T) {
	eachWay(t, func(t *testing.T, p portal) {
		impostor := p
		impostor.issuer = sampleissuer.New(p.issuerURL, "agents")
		one, another := p.token(nil), p.token(claims{"sub": "wang"})
		for why, token := range map[string]string{
			"the token has expired":     p.token(claims{"exp": unixIn(-time.Second)}),
			"not valid yet":             p.token(claims{"nbf": unixIn(time.Hour)}),
			"not signed with a key":     impostor.token(nil),
			"signature or payload":      another[:strings.LastIndex(another, ".")] + one[strings.LastIndex(one, "."):],
			"not a well-formed signed ": "made-up",
		} {
			if strings.HasSuffix(t.Name(), "introspection") {
				why = "not active"
			}
			p.challenges("invalid_token", why, p.shows(plainGet, token))
		}
	})
}

func TestBadProofsAreChallenged(t *testing.T) {
	eachWay(t, func(_ *testing.T, p portal) {
		token := p.token(nil)
		for _, c := range []struct{ why, proof string }{
			{"not a well-formed", "made-up"},
			{"not the one that the token is bound to", sampleissuer.NewHolder().Proof("GET", p.url("/http/"), token, nil)},
			{"htm is not GET", p.proof("POST /http/", token, nil)},
			{"htu is not", p.proof("GET /http/other", token, nil)},
			{"htu is not", p.proof(plainGet, token, claims{"htu": p.Upstream.URL + "/http/"})},
			{"htu is not", p.proof(plainGet, token, claims{"htu": "https://" + p.Address + "/http/"})},
			{"iat is not within", p.proof(plainGet, token, claims{"iat": unixIn(-2 * time.Minute)})},
			{"iat is not within", p.proof(plainGet, token, claims{"iat": unixIn(3 * time.Minute)})},
			{"ath is not", p.proof(plainGet, p.token(nil), nil)},
			{"has no jti", p.proof(plainGet, token, claims{"jti": nil})},
		} {
			p.challenges("invalid_dpop_proof", c.why, asDPoP(token, c.proof))
		}
		p.challenges("invalid_dpop_proof", "no DPoP header", of("Authorization", "DPoP "+token))

		once := p.shows(plainGet, token)
		p.passes(plainGet, once)
		p.challenges("invalid_dpop_proof", "used before", once)
		p.Restart()
		p.challenges("invalid_dpop_proof", "used before", once)
	})
}

func TestATokenBoundToACertificateNeedsIt(t *testing.T) {
	ca := devca.New("bank")
	ours, theirs := ca.Client("portal"), ca.Client("portal")
	eachWay(t, func(t *testing.T, p portal) {
		with := func(certificates []tls.Certificate) portal {
			p.overTLS = &tls.Config{RootCAs: ca.Pool(), ServerName: "gateway.internal", Certificates: certificates}
			return p
		}
		bound := sampleissuer.BoundTo(ours.Certificate.Raw)
		token := p.token(claims{"cnf": bound})
		if c := with(ours.TLS()).passes(plainGet, asBearer(token)); c.Proof != "mtls" || c.Subject != "li" || c.Certificate != bound["x5t#S256"] {
			t.Errorf("the upstream was told %+v", c)
		}
		with(theirs.TLS()).challenges("invalid_token", "another client certificate", asBearer(token))
		with(nil).challenges("invalid_token", "the connection has none", asBearer(token))
		with(ours.TLS()).challenges("invalid_token", "its scheme must be Bearer", p.shows(plainGet, token))
		with(ours.TLS()).challenges("invalid_token", "bare bearer", asBearer(p.token(claims{"cnf": nil})))

		maps.Copy(bound, p.holder.Confirmation())
		token = p.token(claims{"cnf": bound})
		with(ours.TLS()).passes(plainGet, p.shows(plainGet, token))
		with(theirs.TLS()).challenges("invalid_token", "another client certificate", p.shows(plainGet, token))
		with(ours.TLS()).challenges("invalid_token", "its scheme must be DPoP", asBearer(token))
	}, func(f testbed.Folder) {
		f.Keep(map[string]*devca.Identity{"ca": &ca.Identity, "gateway": ca.Server("gateway.internal")})
		f.Edit(devsetup.GatewayFile, "\nauthorities:", `
channel:
  tls: {certificate: gateway.pem, private_key: gateway.key.pem}
  clients: {ca: ca.pem, without_crl: true, optional: true}
authorities:`)
	})
}

func TestWhileTheIssuerIsDownTokensAreRefused(t *testing.T) {
	eachWay(t, func(t *testing.T, p portal) {
		token := p.token(nil)
		p.issuerDown.Store(true)
		if head := p.stops(503, "unavailable", plainGet, p.shows(plainGet, token)); head.Headers["retry-after"] == "" || head.Headers["www-authenticate"] != "" {
			t.Errorf("got %v", head.Headers)
		}
		p.issuerDown.Store(false)
		p.passes(plainGet, p.shows(plainGet, token))
	})
}

func TestTheMCPSDKFollowsAChallengeToTheMetadata(t *testing.T) {
	p := startPortal(t, byJWKS)
	head, _ := p.rival().call("POST", "/mcp", toolCall)
	challenges := testkit.Must(oauthex.ParseWWWAuthenticate(of(head.Headers["www-authenticate"])))
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for at, resource := range map[string]string{challenges[1].Params["resource_metadata"]: "/mcp", p.url(metadataPath + "/a2a"): "/a2a", p.url(metadataPath): ""} {
		got, err := oauthex.GetProtectedResourceMetadata(t.Context(), at, p.url(resource), client)
		if err != nil || !slices.Equal(got.AuthorizationServers, of(p.issuerURL)) {
			t.Errorf("%s: got %+v, %v", at, got, err)
		}
	}

	var sealed oauthex.ProtectedResourceMetadata
	if _, body := p.rival().call("GET", metadataPath+"/mcp", ""); json.Unmarshal([]byte(body), &sealed) != nil || sealed.Resource != p.url("/mcp") {
		t.Errorf("a signed request got %s", body)
	}
	for _, unsigned := range [][3]string{
		{"GET", metadataPath + "/other", p.Address}, {"GET", metadataPath + "/../../http/", p.Address},
		{"POST", metadataPath, p.Address}, {"GET", metadataPath, "other.example"},
	} {
		response := p.dial().Send(fmt.Sprintf("%s %s HTTP/1.1\r\nHost: %s\r\nContent-Length: 0\r\n\r\n", unsigned[0], unsigned[1], unsigned[2]))
		if _ = response.Body.Close(); response.StatusCode/100 != 4 {
			t.Errorf("%q got %s", unsigned, response.Status)
		}
	}
	if calls := p.Forwarded.Load(); calls != 0 {
		t.Errorf("the upstream had %d calls", calls)
	}
}

func TestAStreamEndsWhenItsTokenOrConsentExpires(t *testing.T) {
	t.Parallel()
	for _, claim := range of("exp", "consent_exp") {
		t.Run(claim, func(t *testing.T) {
			eachWay(t, func(t *testing.T, p portal) {
				end := unixIn(4 * time.Second)
				token := p.token(claims{claim: end})
				s, v, last := p.startsTask(token)
				if s.sees(t, "expired"); time.Now().Unix() < end {
					t.Error("the stream ended early")
				}
				p.stops(401, "UNAUTHENTICATED", getTask, p.shows(getTask, token))
				p.stops(404, "no such task", getTask, p.shows(getTask, p.token(claims{"sub": "wang"})))
				p.resumesTask(v, last)
			})
		})
	}
}

func TestAnInactiveTokenEndsItsStreamAndLeavesItsTask(t *testing.T) {
	p := startPortal(t, byIntrospection, recheckEachSecond)
	token := p.token(nil)
	s, v, last := p.startsTask(token)
	p.issuer.Deactivate(token)
	s.sees(t, "denied")
	p.challenges("invalid_token", "not active", p.shows(plainGet, token))
	time.Sleep(time.Second) // in which the recorder is checked again too
	p.resumesTask(v, last)
}

func TestAWithdrawnKeyEndsTheStreamsOfItsTokens(t *testing.T) {
	p := startPortal(t, "jwks: {url: ISSUER/jwks, refresh: 1s}", recheckEachSecond)
	s, v, last := p.startsTask(p.token(nil))
	p.issuer.Rotate()
	p.issuer.Rotate()
	s.sees(t, "denied")
	p.resumesTask(v, last)
}

func TestASilentIssuerEndsStreamsAndLeavesTasks(t *testing.T) {
	p := startPortal(t, byIntrospection, recheckEachSecond)
	s, v, last := p.startsTask(p.token(nil))
	p.issuerDown.Store(true)
	s.sees(t, "unavailable")
	p.issuerDown.Store(false)
	p.resumesTask(v, last)
}

func TestARevokedTokenTakesItsTaskWithIt(t *testing.T) {
	t.Parallel()
	// The digest is worked out as docs/operators/tokens.md says.
	digest := func(token string) string {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(token[:strings.LastIndex(token, ".")])))
	}
	for name, id := range map[string]func(string) string{
		"jti":               func(string) string { return "token-1" },
		"digest":            digest,
		"upper-case digest": func(token string) string { return strings.ToUpper(digest(token)) },
	} {
		t.Run(name, func(t *testing.T) {
			p := startPortal(t, byJWKS)
			token := p.token(claims{"jti": "token-1"})
			s, _, _ := p.startsTask(token)
			p.revoke(revocation.Token, id(token))
			s.sees(t, "denied")
			p.expect(cancelTask).Answer(200, testbed.BareTask("t", "CANCELED"))
			p.Log.Await(t, "it has stopped")
			p.challenges("invalid_token", "has been revoked", p.shows(plainGet, token))
			p.passes(plainGet, p.shows(plainGet, p.token(nil)))
		})
	}
}
