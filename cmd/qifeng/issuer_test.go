package main

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

// startWithIssuer serves a gateway whose partner has users, and returns how to call as one.
func startWithIssuer(t *testing.T) (s *setup, gateway *process, issuerServer *httptest.Server, call func(claims sampleissuer.Claims) *http.Response) {
	s = initialise(t, newTicker())
	issuer, holder := sampleissuer.New("http://issuer.example", "bank"), sampleissuer.NewHolder()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "appid=1" {
			issuer.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.edit("gateway.yaml", "dev: true", fmt.Sprintf(`dev: true
issuers: [{name: bank, issuer: "http://issuer.example", audience: bank, claims: {client: azp}, jwks: {url: "%s/jwks?appid=1"}}]`, server.URL))
	s.edit("gateway.yaml", "id: demo-partner", "id: demo-partner\n    issuer: bank\n    client_ids: [erp]")
	s.write("policy.cedar", "permit (principal, action, resource);")
	s.check("gateway.yaml", 0, "ok +issuer bank: usable keys in its JWKS: 1")
	return s, s.serve(), server, func(claims sampleissuer.Claims) *http.Response {
		maps.Copy(claims, sampleissuer.Claims{"iss": "http://issuer.example", "aud": "bank", "exp": time.Now().Add(time.Hour).Unix(), "cnf": holder.Confirmation(), "azp": "erp"})
		token := issuer.Mint(claims)
		proof := holder.Proof("GET", "http://"+s.gateway+"/http/whole", token, nil)
		return s.send(testbed.Sign(s.partner, "GET", "/http/whole", "", "Authorization", "DPoP "+token, "DPoP", proof))
	}
}

func TestAServiceAccountNeedsNoConsentAndItsNamesakeDoes(t *testing.T) {
	t.Parallel()
	s, gateway, _, call := startWithIssuer(t)
	expect := func(status int, claims sampleissuer.Claims) {
		t.Helper()
		if got := call(claims); got.StatusCode != status {
			t.Errorf("%v: got %s, %s", claims, got.Status, got.Header.Get("WWW-Authenticate"))
		}
	}
	expect(200, keycloakClaims("trrtcc:0f4b"))
	expect(401, keycloakClaims("onrtac:0f4b"))

	expect(200, sampleissuer.Claims{"jti": "trltcc:0f4b"})
	expect(401, sampleissuer.Claims{})
	s.edit("gateway.yaml", "audience: bank", "audience: bank, clients_lack_sub: true")
	gateway.reload(t, reloaded)
	expect(200, sampleissuer.Claims{})
	expect(401, sampleissuer.Claims{"sid": "1"})
	expect(401, sampleissuer.Claims{"sub": "ann"})
}

func keycloakClaims(jti string) sampleissuer.Claims {
	return sampleissuer.Claims{"jti": jti, "sub": "5c0e", "preferred_username": "service-account-erp"}
}

func TestReloadKeepsTheKeysOfAnIssuerThatIsDown(t *testing.T) {
	t.Parallel()
	s, gateway, issuer, call := startWithIssuer(t)
	expect := func(when string, status int) {
		t.Helper()
		if got := call(keycloakClaims("trrtcc:" + when)); got.StatusCode != status {
			t.Errorf("%s: got %s", when, got.Status)
		}
	}
	expect("before", 200)
	issuer.Close()
	s.edit("gateway.yaml", "kind: http", "kind: http\n    concurrency: 7")
	gateway.reload(t, reloaded)
	gateway.reload(t, reloaded) // with no call between them
	expect("kept", 200)

	s.edit("gateway.yaml", "appid=1", "appid=2")
	gateway.reload(t, reloaded)
	expect("moved", 503)
}
