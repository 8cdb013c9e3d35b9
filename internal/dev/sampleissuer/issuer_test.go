package sampleissuer_test

import (
	"encoding/json"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestATokensLife(t *testing.T) {
	issuer := sampleissuer.New("https://issuer.example", "bank")
	issuer.AddClient(sampleissuer.Client{ID: "app", Secret: "secret", Claims: sampleissuer.Claims{"tenant": "acme"}})
	ask := func(method, path, secret, form string, into any) {
		request, response := httptest.NewRequest(method, path, strings.NewReader(form)), httptest.NewRecorder()
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		request.SetBasicAuth("app", secret)
		issuer.ServeHTTP(response, request)
		if err := json.Unmarshal(response.Body.Bytes(), into); err != nil {
			t.Fatal(err)
		}
	}
	post := func(path, secret, form string) (answer map[string]any) {
		ask("POST", path, secret, form, &answer)
		return answer
	}
	exchange := "grant_type=urn:ietf:params:oauth:grant-type:token-exchange&subject_token_type=urn:ietf:params:oauth:token-type:access_token&subject_token=" +
		issuer.AddUser("li", sampleissuer.Claims{"branch": "001"})
	if got := post(sampleissuer.TokenPath, "wrong", exchange); got["error"] != "invalid_client" {
		t.Errorf("a wrong secret got %v", got)
	}
	token := post(sampleissuer.TokenPath, "secret", exchange)["access_token"].(string)

	var keys jose.JSONWebKeySet
	var claims struct {
		jwt.Claims
		Tenant string     `json:"tenant"`
		Branch string     `json:"branch"`
		Act    jwt.Claims `json:"act"`
	}
	ask("GET", sampleissuer.KeysPath, "", "", &keys)
	err := testkit.Must(jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.ES256})).Claims(keys, &claims)
	if err != nil || claims.Subject != "li" || claims.Tenant != "acme" || claims.Branch != "001" || claims.Act.Subject != "app" {
		t.Errorf("got %+v, %v", claims, err)
	}

	active := func(token string) bool {
		return post(sampleissuer.IntrospectionPath, "secret", "token="+token)["active"].(bool)
	}
	if !active(token) || active(issuer.Mint(sampleissuer.Claims{"exp": time.Now().Unix() - 1})) || active("unknown") {
		t.Error("only the first token should be active")
	}
	if issuer.Deactivate(token); active(token) {
		t.Error("a deactivated token is active")
	}
}
