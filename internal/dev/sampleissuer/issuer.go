// Package sampleissuer is a make-believe OAuth authorisation server, for tests
// and demonstrations. Nobody logs in or consents, and all that it has issued
// stays in memory.
package sampleissuer

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// The endpoints, below the issuer's URL.
const (
	KeysPath          = "/jwks"
	TokenPath         = "/token"
	IntrospectionPath = "/introspect"
)

const lifetime = 5 * time.Minute

// Claims go into a token over the usual ones. A nil value leaves a claim out.
type Claims map[string]any

// A Client authenticates with its secret or, if it has none, its certificate.
type Client struct {
	ID, Secret string
	// Certificate needs a server that asks for one.
	Certificate *x509.Certificate
	// Claims go into all its tokens, under those of a user.
	Claims Claims
}

// An Issuer is an http.Handler, and is safe for concurrent use.
type Issuer struct {
	url, audience string

	mu      sync.Mutex
	keys    []jose.JSONWebKey // the first signs
	nonce   string
	clients map[string]Client
	users   map[string]Claims // by the token that AddUser gave
	active  map[string]Claims // by access token
	proofs  map[string]bool   // by jti
	granted int
}

// New returns an Issuer with a fresh key. It is to be served at url, which has
// no path and is its tokens' iss.
func New(url, audience string) *Issuer {
	return &Issuer{
		url: url, audience: audience, keys: []jose.JSONWebKey{newKey()},
		clients: map[string]Client{}, users: map[string]Claims{}, active: map[string]Claims{}, proofs: map[string]bool{},
	}
}

func newKey() jose.JSONWebKey {
	return jose.JSONWebKey{Key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), KeyID: rand.Text(), Algorithm: string(jose.ES256), Use: "sig"}
}

// Rotate starts to sign with a fresh key. The one before stays in the JWKS, and older ones go.
func (i *Issuer) Rotate() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.keys = []jose.JSONWebKey{newKey(), i.keys[0]}
}

// AddClient registers a client, or replaces it.
func (i *Issuer) AddClient(client Client) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.clients[client.ID] = client
}

// AddUser stands for a login, with consent for a day. It returns the user's own
// token, which any client may exchange and which is good for nothing else.
func (i *Issuer) AddUser(subject string, claims Claims) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	token := rand.Text()
	i.users[token] = merge(Claims{"sub": subject, "consent_exp": time.Now().Add(24 * time.Hour).Unix()}, claims)
	return token
}

// RequireNonce challenges each DPoP proof that lacks this nonce. "" turns that off.
func (i *Issuer) RequireNonce(nonce string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.nonce = nonce
}

// Mint returns an access token with iss, aud, iat, exp and jti, and the claims over those.
func (i *Issuer) Mint(claims Claims) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.mint(claims)
}

func (i *Issuer) mint(claims Claims) string {
	now := time.Now()
	claims = merge(Claims{"iss": i.url, "aud": i.audience, "iat": now.Unix(), "exp": now.Add(lifetime).Unix(), "jti": rand.Text()}, claims)
	token := sign(i.keys[0], new(jose.SignerOptions).WithType("at+jwt"), claims)
	i.active[token] = claims
	return token
}

// sign first takes the nil claims out.
func sign(key jose.JSONWebKey, options *jose.SignerOptions, claims Claims) string {
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: key}, options))
	return must(jwt.Signed(signer).Claims(map[string]any(claims)).Serialize())
}

// Deactivate makes an access token inactive to introspection, or ends a user's login.
func (i *Issuer) Deactivate(token string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	delete(i.active, token)
	delete(i.users, token)
}

// Granted counts the tokens that the token endpoint has given out.
func (i *Issuer) Granted() int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.granted
}

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ParseForm() != nil {
		refuse(w, "invalid_request")
		return
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	switch r.Method + " " + r.URL.Path {
	case "GET /.well-known/oauth-authorization-server":
		answer(w, http.StatusOK, Claims{"issuer": i.url, "jwks_uri": i.url + KeysPath, "introspection_endpoint": i.url + IntrospectionPath})
	case "GET " + KeysPath:
		var set jose.JSONWebKeySet
		for _, key := range i.keys {
			set.Keys = append(set.Keys, key.Public())
		}
		answer(w, http.StatusOK, set)
	case "POST " + TokenPath:
		i.asClient(w, r, i.grant)
	case "POST " + IntrospectionPath:
		i.asClient(w, r, i.introspect)
	default:
		http.NotFound(w, r)
	}
}

func merge(layers ...Claims) Claims {
	merged := Claims{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func refuse(w http.ResponseWriter, code string) {
	answer(w, http.StatusBadRequest, Claims{"error": code})
}

// must is for what fails only on a caller's mistake, such as a claim that is not JSON.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
