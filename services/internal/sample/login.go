package sample

import (
	"crypto/ed25519"
	"encoding/json"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/qifeng-gateway/qifeng/internal/config"
)

// users have these accounts.
var users = map[string][]string{"alice": {"acct-1001", "acct-1002"}, "bob": {"acct-2001"}}

// A login is a simulated identity provider. It asks for no password.
type login struct {
	issuer string
	key    jose.JSONWebKey
	config *atomic.Pointer[config.Gateway]
}

// newLogin has the same key after each restart.
func newLogin(issuer string, seed [32]byte, cfg *atomic.Pointer[config.Gateway]) login {
	return login{issuer, jose.JSONWebKey{Key: ed25519.NewKeyFromSeed(seed[:]), KeyID: "sample", Algorithm: string(jose.EdDSA), Use: "sig"}, cfg}
}

func (l login) serve(mux *http.ServeMux) {
	for path, document := range map[string]any{
		"/login/.well-known/openid-configuration": map[string]any{
			"issuer": l.issuer, "jwks_uri": l.issuer + "/jwks", "authorization_endpoint": l.issuer + "/authorize", "token_endpoint": l.issuer + "/token",
			"id_token_signing_alg_values_supported": []jose.SignatureAlgorithm{jose.EdDSA},
		},
		"/login/jwks": jose.JSONWebKeySet{Keys: []jose.JSONWebKey{l.key.Public()}},
	} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(document) })
	}
	mux.HandleFunc("POST /login", l.signIn)
	mux.HandleFunc("GET /login/authorize", l.authorize)
	mux.HandleFunc("POST /login/token", l.redeem)
}

func (l login) mint(kind jose.ContentType, claims map[string]any) string {
	signer, _ := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: l.key}, new(jose.SignerOptions).WithType(kind)) // the key is of that algorithm
	token, _ := jwt.Signed(signer).Claims(claims).Serialize()                                                               // and the claims are plain data
	return token
}

// signIn answers with the bare token, for a shell's sake.
func (l login) signIn(w http.ResponseWriter, r *http.Request) {
	user, client := r.PostFormValue("user"), r.PostFormValue("client")
	if users[user] == nil || client == "" {
		http.Error(w, "the form needs user, which is alice or bob, and client", http.StatusBadRequest)
		return
	}
	token := l.mint("at+jwt", map[string]any{
		"iss": l.issuer, "aud": "sample-bank", "sub": user, "client_id": client, "exp": time.Now().Add(time.Hour).Unix(),
		"scope": "accounts.read tasks", "accounts": users[user], "user_type": "retail", "data_scope": "SELF", "customer_id": user,
	})
	w.Header().Set("Content-Type", "text/plain")
	_, _ = w.Write([]byte(token)) // the caller may have left
}
