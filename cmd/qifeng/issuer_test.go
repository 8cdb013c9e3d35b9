package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

func TestAServiceAccountNeedsNoConsentAndItsNamesakeDoes(t *testing.T) {
	t.Parallel()
	s, issuer, holder := initialise(t, newTicker()), sampleissuer.New("http://issuer.example", "bank"), sampleissuer.NewHolder()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "appid=1" {
			issuer.ServeHTTP(w, r)
		}
	}))
	defer server.Close()
	s.edit("gateway.yaml", "dev: true", fmt.Sprintf(`dev: true
issuers: [{name: bank, issuer: "http://issuer.example", audience: bank, claims: {client: azp}, jwks: {url: "%s/jwks?appid=1"}}]`, server.URL))
	s.edit("gateway.yaml", "id: demo-partner", "id: demo-partner\n    issuer: bank\n    client_ids: [erp]")
	s.write("policy.cedar", "permit (principal, action, resource);")
	s.check("gateway.yaml", 0, "ok +issuer bank: usable keys in its JWKS: 1")
	s.serve()

	for jti, want := range map[string]int{"trrtcc:0f4b": 200, "onrtac:0f4b": 401} {
		token := issuer.Mint(sampleissuer.Claims{
			"iss": "http://issuer.example", "aud": "bank", "exp": time.Now().Add(time.Hour).Unix(), "cnf": holder.Confirmation(),
			"jti": jti, "sub": "5c0e", "azp": "erp", "preferred_username": "service-account-erp",
		})
		proof := holder.Proof("GET", "http://"+s.gateway+"/http/whole", token, nil)
		if got := s.send(testbed.Sign(s.partner, "GET", "/http/whole", "", "Authorization", "DPoP "+token, "DPoP", proof)); got.StatusCode != want {
			t.Errorf("%s: got %s, %s", jti, got.Status, got.Header.Get("WWW-Authenticate"))
		}
	}
}
