package sample

import (
	"crypto/ed25519"
	"encoding/json"
	"net/http"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// users have these accounts.
var users = map[string][]string{"alice": {"acct-1001", "acct-1002"}, "bob": {"acct-2001"}}

// A login is a simulated identity provider. It asks for no password.
type login struct {
	issuer string
	key    jose.JSONWebKey
}

// newLogin has the same key after each restart.
func newLogin(issuer string, seed [32]byte) login {
	return login{issuer, jose.JSONWebKey{Key: ed25519.NewKeyFromSeed(seed[:]), KeyID: "sample", Algorithm: string(jose.EdDSA), Use: "sig"}}
}

func (l login) serve(mux *http.ServeMux) {
	for path, document := range map[string]any{
		"/login/.well-known/openid-configuration": map[string]string{"issuer": l.issuer, "jwks_uri": l.issuer + "/jwks"},
		"/login/jwks": jose.JSONWebKeySet{Keys: []jose.JSONWebKey{l.key.Public()}},
	} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(document) })
	}
	mux.HandleFunc("POST /login", l.signIn)
}

// signIn answers with the bare token, for a shell's sake.
func (l login) signIn(w http.ResponseWriter, r *http.Request) {
	user, client := r.PostFormValue("user"), r.PostFormValue("client")
	if users[user] == nil || client == "" {
		http.Error(w, "the form needs user, which is alice or bob, and client", http.StatusBadRequest)
		return
	}
	var token string
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: l.key}, new(jose.SignerOptions).WithType("at+jwt"))
	if err == nil {
		token, err = jwt.Signed(signer).Claims(map[string]any{
			"iss": l.issuer, "aud": "sample-bank", "sub": user, "client_id": client, "exp": time.Now().Add(time.Hour).Unix(),
			"scope": "accounts.read tasks", "accounts": users[user], "user_type": "retail", "data_scope": "SELF", "customer_id": user,
		}).Serialize()
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	_, _ = w.Write([]byte(token)) // the caller may have left
}
