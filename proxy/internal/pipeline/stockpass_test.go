package pipeline_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestStockClientNeedsAValidKey(t *testing.T) {
	t.Parallel()
	expired := identity.NewAPIKey()
	b := startStockBank(t, func(f testbed.Folder) {
		f.Edit(devsetup.GatewayFile, "api_keys: [", fmt.Sprintf("api_keys: [{sm3: '%s', not_after: 2020-01-01}, ", identity.APIKeyOf(expired).Digest))
	})
	for name, c := range map[string]struct {
		headers []string
		status  int
	}{
		"none":                                  {nil, 401},
		"another":                               {of("Authorization", "Bearer "+identity.NewAPIKey()), 401},
		"an expired one":                        {of("Authorization", "Bearer "+expired), 401},
		"its digest":                            {of("Authorization", "Bearer "+identity.APIKeyPrefix+identity.APIKeyOf(b.key).Digest.String()), 401},
		"only an app's ID":                      {of("Bank-App-Id", devsetup.AppID, "Bank-Key-Id", identity.APIKeyOf(b.key).ID().String()), 401},
		"a token, for an app without an issuer": {of("Authorization", "Bearer abc", "Bank-App-Id", devsetup.AppID), 401},
		"two":                                   {of("Authorization", "Bearer "+b.key, "Authorization", "Bearer x"), 400},
		"with a bad signature":                  {of("Authorization", "Bearer "+b.key, "Bank-Signature", "x"), 400},
	} {
		t.Run(name, func(t *testing.T) {
			response := askUnsigned(b.gateway, "GET /http/x", "", c.headers...)
			if expectNative(t, response, c.status, "request_id"); !response.Close || (c.status == 401) != (response.Header.Get("Www-Authenticate") == "Bearer") {
				t.Errorf("got %v", response.Header)
			}
		})
	}
	unsent := b.dial().Send("POST /http/x HTTP/1.1\r\nHost: " + b.Address + "\r\nAuthorization: Bearer " + expired + "\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n")
	expectNative(t, unsent, 401, "unknown_key")
	elsewhere := b.dial().Send("GET /http/x HTTP/1.1\r\nHost: other.invalid\r\nAuthorization: Bearer " + b.key + "\r\n\r\n")
	expectNative(t, elsewhere, 421, "wrong_authority")
	vast := b.dial().Send("POST /http/x HTTP/1.1\r\nHost: " + b.Address + "\r\nAuthorization: Bearer " + b.key + "\r\nContent-Length: 5000000\r\n\r\n")
	expectNative(t, vast, 413, "too_large")
	if log := b.Log.String(); b.Forwarded.Load() > 0 || strings.Contains(log, identity.APIKeyPrefix) {
		t.Errorf("%d were forwarded, and the log is:\n%s", b.Forwarded.Load(), log)
	}
}

func TestFloodOfBadKeysIsHeldBack(t *testing.T) {
	t.Parallel()
	b := startStockBank(t)
	expectNative(t, b.ask("GET /http/x", ""), 200, "call")
	began := time.Now()
	for range 300 { // 250 are told at once, and the rest 20 ms apart, less some jitter
		expectNative(t, askUnsigned(b.gateway, "GET /http/x", "", "Authorization", "Bearer "+identity.NewAPIKey()), 401, "unknown_key")
	}
	if took := time.Since(began); took < 500*time.Millisecond {
		t.Errorf("all were told within %s", took)
	}
	expectNative(t, b.ask("GET /http/x", ""), 200, "call")
}

func TestStockClientWithAToken(t *testing.T) {
	eachWay(t, func(t *testing.T, p portal) {
		const closed = "GET /a2a/tasks"
		ask := func(line, token string, headers ...string) *http.Response {
			method, path, _ := strings.Cut(line, " ")
			proof := p.holder.Proof(method, "http://"+p.Address+path, token, nil)
			return askUnsigned(p.gateway, line, "", append(headers, "Authorization", "DPoP "+token, "DPoP", proof)...)
		}
		own := of("Bank-App-Id", devsetup.AppID)
		go func() { p.puppet.Expect(t, plainGet).Answer(200, "rates") }()
		token := p.token(nil)
		shown := of("Authorization", "DPoP "+token, "DPoP", p.holder.Proof("GET", "http://"+p.Address+"/http/", token, nil), own[0], own[1])
		expectNative(t, askUnsigned(p.gateway, plainGet, "", shown...), 200, "rates")
		if r := p.Audited(t, audit.Query{Subject: "li"}, 1)[0]; r.Unsigned == nil || r.Unsigned.Proof != "dpop" || r.Key != "" {
			t.Errorf("the log has %+v", r)
		}

		expectNative(t, askUnsigned(p.gateway, plainGet, "", shown...), 401, "proof")
		expectNative(t, ask(closed, token, own...), 403, "not_open")
		expectNative(t, ask(plainGet, token), 401, "Bank-App-Id")
		expectNative(t, ask(plainGet, token, "Bank-App-Id", "rival"), 401, "not issued to")
		expectNative(t, ask(plainGet, p.token(claims{"cnf": nil}), own...), 401, "bare bearer")
		expectNative(t, ask(plainGet, identity.NewAPIKey(), own...), 401, "an API key is no token")
		if challenge := askUnsigned(p.gateway, plainGet, "").Header.Get("Www-Authenticate"); !strings.Contains(challenge, metadataPath+"/http") {
			t.Errorf("the challenge is %q", challenge)
		}
		expectNative(t, askUnsigned(p.gateway, "GET "+metadataPath+"/http", ""), 200, p.issuerURL)
		if n := p.Forwarded.Load(); n != 1 {
			t.Errorf("%d calls were forwarded", n)
		}
	}, openPlainRoute)
}

func TestStockClientWithACertificateBoundToken(t *testing.T) {
	ca := devca.New("bank")
	own, other := ca.Client("portal"), ca.Client("other")
	p := startPortal(t, byJWKS, openPlainRoute, func(f testbed.Folder) {
		f.Keep(map[string]*devca.Identity{"tls": ca.Server("127.0.0.1"), "own": own})
		f.Write("ca.pem", string(ca.PEM()))
		f.Edit(devsetup.GatewayFile, "\napps:", "\nchannel: {tls: {certificate: tls.pem, private_key: tls.key.pem}, clients: {ca: ca.pem, without_crl: true}}\napps:")
		f.Edit(devsetup.GatewayFile, "    encryption_keys:", "    certificates: [{file: own.pem}]\n    encryption_keys:")
	})
	for _, name := range of("rival", "unattended") { // copies of the app, which no config could give its certificate
		p.Config.Partners[name].Certificates = nil
	}
	ask := func(as *devca.Identity) *http.Response {
		request := testkit.Must(http.NewRequest("GET", "https://"+p.Address+"/http/", nil))
		request.Header.Set("Authorization", "Bearer "+p.token(claims{"cnf": sampleissuer.BoundTo(own.TLS()[0].Certificate[0])}))
		return testkit.Must((&http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: ca.Pool(), Certificates: as.TLS()}}).RoundTrip(request))
	}
	go func() { p.puppet.Expect(t, plainGet).Answer(200, "rates") }()
	expectNative(t, ask(own), 200, "rates")
	expectNative(t, ask(other), 401, "unknown_key")
}

func TestStockClientMustComeThroughTheTerminator(t *testing.T) {
	t.Parallel()
	secret := strings.Repeat("s", 32)
	b := startStockBank(t, func(f testbed.Folder) {
		f.Write("terminator.secret", secret)
		f.Edit(devsetup.GatewayFile, "\napps:", "\nchannel: {terminator: {secret_file: terminator.secret}}\napps:")
	})
	expectNative(t, b.ask("GET /http/x", ""), 401, "terminator")
	expectNative(t, b.ask("GET /http/x", "", "X-Terminator-Secret", secret, "X-Real-IP", "192.0.2.7"), 200, `"call":1`)
	if r := b.Audited(t, audit.Query{}, 1)[0]; r.Address != "192.0.2.7" {
		t.Errorf("the log has %+v", r)
	}
}
