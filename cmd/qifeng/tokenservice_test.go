package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool/simulator"
	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func (b bankOfServices) consent(user string) string {
	return b.run("consent", "grant", user, "--client", "demo-partner", "--scopes", "tasks,accounts.read", "--accounts", "acct-1001,acct-9", "--for", "1h")
}

func (b bankOfServices) signIn(user, client string) string {
	return testkit.Must(b.SignIn(b.t.Context(), user, client))
}

const formType = "application/x-www-form-urlencoded"

// post asks the token service as the partner.
func (b bankOfServices) post(path, form, proof string) reply {
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("demo-partner:"+b.read("partner/client.secret")))
	return replyOf(open(http.DefaultClient, "POST", "http://"+b.At.Tokens+path, form, "Content-Type", formType, "Authorization", basic, "DPoP", proof))
}

func (b bankOfServices) proof(holder *sampleissuer.Holder) string {
	return holder.Proof("POST", "http://"+b.At.Tokens+"/token", "", nil)
}

func (b bankOfServices) portal(token, method, path, body string) reply {
	return replyOf(open(http.DefaultClient, method, "http://"+b.At.Tokens+"/consents"+path, body, "Authorization", "Bearer "+token))
}

func exchangeOf(token string) string {
	return "grant_type=urn:ietf:params:oauth:grant-type:token-exchange&subject_token_type=urn:ietf:params:oauth:token-type:access_token&subject_token=" + token
}

// partOf returns the header or the claims of the token in a reply.
func partOf(r reply, part int) reply {
	return reply("200 " + string(testkit.Must(base64.RawURLEncoding.DecodeString(strings.Split(r.get("access_token"), ".")[part]))))
}

func TestTheTokenServiceOnlyNarrowsAndBinds(t *testing.T) {
	t.Parallel()
	b, holder := newServices(t, "tokens").start(), sampleissuer.NewHolder()
	alice := exchangeOf(b.signIn("alice", "partner-app"))
	b.post("/token", alice, b.proof(holder)).is(t, "400 .*invalid_grant.*no consent")
	consent, proof := b.consent("alice"), b.proof(holder)
	issued := b.post("/token", alice+"&scope=tasks", proof).is(t, `200 .*"token_type":"DPoP".*"scope":"tasks"`)
	partOf(issued, 0).is(t, `200 {"alg":"ES256".*"typ":"at\+jwt"`)
	partOf(issued, 1).is(t, fmt.Sprintf(`200 {"accounts":\["acct-1001"\],"act":{"sub":"demo-partner"},"aud":"qifeng-gateway",.*"cnf":{"jkt":"%s"},.*"consent_id":"%s",.*"sub":"alice"`,
		holder.Confirmation()["jkt"], consent))
	partOf(b.post("/token", "grant_type=client_credentials", b.proof(holder)).is(t, "200"), 1).is(t, `200 {"accounts":\["acct-1001"\],"aud".*"cnf":{"jkt".*"daily_totals":{"CNY":"50000"}`)

	token := issued.get("access_token")
	for form, refusal := range map[string]string{
		alice + "&scope=payments":                                            "invalid_scope",
		alice + "&accounts=acct-1002":                                        "invalid_scope",
		alice + "&accounts=acct-9":                                           "invalid_scope",
		alice + "&resource=https://elsewhere.example":                        "invalid_target",
		alice + "&actor_token=" + token:                                      "the actor is the client",
		alice + "x":                                                          "invalid_request",
		exchangeOf(token):                                                    "delegated once already",
		exchangeOf(b.signIn("alice", "another-partner")):                     "issued to another client",
		exchangeOf(b.signIn("bob", "partner-app")):                           "no consent",
		"grant_type=client_credentials&accounts=acct-1002":                   "invalid_scope",
		"grant_type=client_credentials&scope=payments":                       "invalid_scope",
		"grant_type=password":                                                "unsupported_grant_type",
		"grant_type=authorization_code&code=x":                               "unauthorized_client",
		"grant_type=urn:ietf:params:oauth:grant-type:jwt-bearer&assertion=x": "unsupported_grant_type",
		strings.Repeat("x", 300<<10):                                         "invalid_request",
	} {
		b.post("/token", form, b.proof(holder)).is(t, "400 .*"+refusal)
	}
	b.post("/token", alice, "").is(t, "400 .*invalid_dpop_proof.*bound to its holder")
	b.post("/token", alice, proof).is(t, "400 .*invalid_dpop_proof.*used before")
	for target, form := range map[string]string{
		"/token": "client_id=demo-partner", "/token?client_secret=" + b.read("partner/client.secret"): "client_id=demo-partner",
		"/revoke": "client_id=nobody&token=x", "/introspect": "client_id=demo-partner&client_secret=wrong&token=x",
	} {
		replyOf(open(http.DefaultClient, "POST", "http://"+b.At.Tokens+target, form+"&grant_type=client_credentials", "Content-Type", formType)).is(t, "401 .*invalid_client")
	}
	replyOf(open(http.DefaultClient, "GET", "http://"+b.At.Tokens+"/.well-known/oauth-authorization-server", "")).is(t, `200 .*"revocation_endpoint":"http://`+b.At.Tokens+`/revoke"`)

	b.post("/introspect", "token="+token, "").is(t, `200 {"active":true,"token_type":"DPoP","sub":"alice"`)
	b.post("/revoke", "token="+token, "").is(t, "200")
	b.post("/introspect", "token="+token, "").is(t, `200 {"active":false}$`)
	testkit.Eventually(t, "the gateways know", func() bool { return strings.Contains(b.run("revoke", "--list"), partOf(issued, 1).get("jti")) })
}

func TestAUsersConsentBoundsTokensStreamsAndTasks(t *testing.T) {
	t.Parallel()
	b := newServices(t, "tokens", "dispatch").edit("lifetime: 5m", "lifetime: 3s").start()
	alice, atPortal := b.signIn("alice", "partner-app"), b.signIn("alice", "bank-portal")
	terms := func(accounts string, lasts time.Duration) string {
		return fmt.Sprintf(`{"client":"demo-partner","scopes":["tasks"],"accounts":[%s],"ends":%q}`, accounts, time.Now().Add(lasts).Format(time.RFC3339))
	}
	b.ask(alice, "GET", "/http/rates", "").is(t, "401")
	b.portal(alice, "POST", "", terms("", time.Hour)).is(t, "401") // a partner cannot consent for her
	b.portal(atPortal, "POST", "", terms(`"acct-2001"`, time.Hour)).is(t, "400 .*not among the user's")
	b.portal(atPortal, "POST", "", terms("", 400*24*time.Hour)).is(t, "400 .*within 365 days")
	wide := b.portal(atPortal, "POST", "", terms(`"acct-1001","acct-1002"`, time.Hour)).is(t, "200").get("id")
	b.portal(atPortal, "POST", "", terms(`"acct-1001","acct-1002"`, 2*time.Hour)).is(t, `200 {"id":"`+wide)
	consent := b.portal(atPortal, "POST", "", terms(`"acct-1001"`, time.Hour)).is(t, "200").get("id")
	b.portal(atPortal, "GET", "", "").is(t, `200 .*`+wide+`.*"amended".*"withdrawn_by":"its user, by a narrower consent"`)
	b.portal(b.signIn("bob", "bank-portal"), "GET", "", "").is(t, `200 {"consents":\[\]}`)
	b.portal(b.signIn("bob", "bank-portal"), "DELETE", "/"+consent, "").is(t, "404")
	b.awaitAudit(`"consent"`, wide, "alice", "acct-1002")

	b.ask(alice, "GET", "/http/rates", "").is(t, "403") // for which she has given no scope

	// This task's second step begins after the token that began it has expired.
	b.ask(alice, "POST", "/dispatch/message:stream", scripted("outlives", `"steps":2,"stall_after":3100`)).is(t, "200 .*COMPLETED")

	succeed(t, b.edit("lifetime: 3s", "lifetime: 5m").Tokens.Reload(t.Context(), "config reloaded"))
	succeed(t, b.Partner.Kill()) // and with it the short token
	stream := b.start().open(alice, "POST", "/dispatch/message:stream", scripted("cut", `"steps":2,"stall_after":60000`))
	task := b.begin(alice, "/dispatch/", "waits", `"ask_after":1`)
	b.await(task, "INPUT_REQUIRED")
	b.portal(atPortal, "DELETE", "/"+consent, "").is(t, `200 .*"withdrawn"`)
	events := string(testkit.Must(io.ReadAll(stream.Body)))
	matches(t, events, "(?i)denied")
	for _, id := range []string{task, reply("200 "+strings.Fields(events[strings.Index(events, "data:"):])[1]).get("task", "id")} {
		testkit.Eventually(t, "its task is cancelled", func() bool { return strings.Contains(b.run("dispatch", "list", "--phase", "ended"), id) })
	}
	if b.await(task, "CANCELED"); b.booked(task) != "+1 -1" {
		t.Errorf("the books have %s", b.booked(task))
	}
	b.ask(alice, "POST", "/dispatch/message:send", scripted("late", "")).is(t, "40[13]")
	b.consent("alice")
	b.ask(alice, "GET", "/http/rates", "").is(t, "200")
	for range 16 {
		b.portal(atPortal, "POST", "", terms("", time.Hour)).is(t, "200")
	}
	b.portal(atPortal, "POST", "", terms("", time.Hour)).is(t, "429")
}

func TestAServiceCredentialIsLimitedInAccountsAmountsAndTime(t *testing.T) {
	t.Parallel()
	b := newServices(t, "tokens").edit("    methods: [GET, POST]\n", "    methods: [GET, POST]\n    bind: {accounts: [\"?account\"], amounts: [\"?amount\"], currency: CNY}\n").start()
	b.ask("", "GET", "/http/rates?account=acct-1001&amount=30000", "").is(t, "200")
	b.ask("", "GET", "/http/rates?account=acct-1001&amount=30000", "").is(t, "4.*daily")
	b.ask("", "GET", "/http/rates?account=acct-1002&amount=1", "").is(t, "403")
	succeed(t, b.edit("        service:\n", "        service:\n          not_after: 2020-01-01T00:00:00Z\n").Tokens.Reload(t.Context(), "config reloaded"))
	b.post("/token", "grant_type=client_credentials", b.proof(sampleissuer.NewHolder())).is(t, "400 .*the grant has ended")
}

func TestTokenKeysRotateToSM2InASimulatedHSM(t *testing.T) {
	t.Parallel()
	testkit.NeedCgo(t)
	b := newServices(t, "tokens").edit("    audience: qifeng-gateway\n\n", "    audience: qifeng-gateway\n    proof_nonces: true\n\n").start()
	b.ask("", "GET", "/http/rates", "").is(t, "200")
	before := b.post("/token", "grant_type=client_credentials", b.proof(sampleissuer.NewHolder())).get("access_token")

	launch(t, "key", "generate", b.Path("bank/token2")).expectExit(t, 0, "")
	launch(t, "hsm", "simulate", b.Path("hsm"), "--key", b.Path("bank/token2.key.pem")).awaitListening(t)
	b.edit("      - private_key: bank/token.key.pem", fmt.Sprintf(`      - algorithm: SM2SM3
        public_key: bank/token2.pub.pem
        devices: [{name: simulated, pin_file: hsm/pin, pkcs11: {module: %q, token: simulated, key: seal, preset: sansec}}]
      - {private_key: bank/token.key.pem, not_after: %q}`, b.Path("hsm/"+simulator.LibraryName), time.Now().Format(time.RFC3339)))
	succeed(t, b.Tokens.Reload(t.Context(), "config reloaded"))
	partOf(b.post("/token", "grant_type=client_credentials", b.proof(sampleissuer.NewHolder())).is(t, "200"), 0).is(t, `200 {"alg":"SM2SM3"`)
	b.post("/introspect", "token="+before, "").is(t, `200 {"active":true`)
	b.ask("", "GET", "/http/rates", "").is(t, "200") // with the token that the adapter has kept
	b.consent("alice")
	testkit.Eventually(t, "the gateway takes a token of the new key", func() bool {
		return strings.HasPrefix(string(b.ask(b.signIn("alice", "partner-app"), "GET", "/http/rates", "")), "200")
	})
}

func TestATokenIsBoundToTheCertificateThatAskedForIt(t *testing.T) {
	t.Parallel()
	b, ca := newServices(t, "tokens"), devca.New("Partners")
	partner, stranger := ca.Client("demo-partner"), ca.Client("stranger")
	succeed(t, ca.Server("127.0.0.1").Write(b.Path("bank/tokens")))
	succeed(t, os.WriteFile(b.Path("ca.pem"), ca.PEM(), 0o600))
	b.edit("    lifetime: 5m", "    tls: {certificate: bank/tokens.pem, private_key: bank/tokens.key.pem}\n    client_ca: ca.pem",
		"secret_file: partner/client.secret", `certificates: [{subject: "`+keyfile.Subject(partner.Certificate)+`"}]`).start()
	ask := func(who ...*devca.Identity) reply {
		settings := &tls.Config{RootCAs: x509.NewCertPool()}
		settings.RootCAs.AppendCertsFromPEM(ca.PEM())
		for _, identity := range who {
			settings.Certificates = append(settings.Certificates, identity.TLS()...)
		}
		form := url.Values{"grant_type": {"client_credentials"}, "client_id": {"demo-partner"}}
		return replyOf(open(&http.Client{Transport: &http.Transport{TLSClientConfig: settings}}, "POST", "https://"+b.At.Tokens+"/token", form.Encode(), "Content-Type", formType))
	}
	partOf(ask(partner).is(t, `200 .*"token_type":"Bearer"`), 1).is(t, fmt.Sprintf(`200 .*"cnf":{"x5t#S256":"%s"}`, keyfile.Thumbprint(partner.Certificate.Raw)))
	ask(stranger).is(t, "401")
	ask().is(t, "401")
}

// oidc-provider is an issuer that we did not write. It wants a nonce in each proof, and so does the gateway.
func TestOIDCProviderIsFoundByDiscovery(t *testing.T) {
	t.Parallel()
	for format, verification := range map[string]string{"jwt": "", "opaque": "\n    introspection: {client_id: gateway, client_secret_file: partner/client.secret}\n    clients_lack_sub: true"} {
		b, at := newServices(t, "tokens"), testkit.FreeAddress()
		issuer := startServer(t, nodeCommand(t, "issuer.js", at, format, b.read("partner/client.secret")), at)
		b.edit(`    issuer: "http://`+b.At.Tokens+`"`, `    issuer: "http://`+at+`"`+"\n    proof_nonces: true"+verification)
		succeed(t, b.Edit("adapter.yaml", b.At.Tokens+`/token"`, at+`/token"`+"\n  scope: accounts.read"))
		matches(t, b.run("check"), "ok +issuer bank")
		b.start().ask("", "GET", "/http/rates", "").is(t, "200")
		b.ask("", "GET", "/http/rates", "").is(t, "200")
		issuer.stdout.Await(t, "issued\n") // which comes down a pipe
		matches(t, issuer.stdout.String(), "^use_dpop_nonce\nissued\n$")
		testkit.Eventually(t, "the audit log has one call that lacked the gateway's nonce", func() bool {
			return strings.Count(b.run("audit", "search", "--json"), "use_dpop_nonce") == 1
		})
	}
}
