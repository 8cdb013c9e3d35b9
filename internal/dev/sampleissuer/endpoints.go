package sampleissuer

import (
	"crypto/subtle"
	"crypto/x509"
	"net/http"
	"net/url"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

const accessToken = "urn:ietf:params:oauth:token-type:access_token"

// asClient serves a client that authenticates by HTTP Basic, or by client_id and its certificate.
func (i *Issuer) asClient(w http.ResponseWriter, r *http.Request, serve func(http.ResponseWriter, *http.Request, Client)) {
	id, secret, basic := r.BasicAuth()
	id, _ = url.QueryUnescape(id) // RFC 6749 section 2.3.1
	secret, _ = url.QueryUnescape(secret)
	if !basic {
		id = r.PostForm.Get("client_id")
	}
	client := i.clients[id]
	bySecret := client.Secret != "" && subtle.ConstantTimeCompare([]byte(secret), []byte(client.Secret)) == 1
	byCertificate := client.Secret == "" && client.Certificate != nil && client.Certificate.Equal(certificate(r))
	if !bySecret && !byCertificate {
		w.Header().Set("WWW-Authenticate", `Basic realm="sample"`)
		answer(w, http.StatusUnauthorized, Claims{"error": "invalid_client"})
		return
	}
	serve(w, r, client)
}

func certificate(r *http.Request) *x509.Certificate {
	if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
		return nil
	}
	return r.TLS.PeerCertificates[0]
}

// grant binds a token to the DPoP key, or else the certificate. With neither it is a bearer token.
func (i *Issuer) grant(w http.ResponseWriter, r *http.Request, client Client) {
	claims := merge(Claims{"sub": client.ID, "client_id": client.ID}, client.Claims)
	if scope := r.PostForm.Get("scope"); scope != "" && claims["scope"] == nil {
		claims["scope"] = scope
	}
	granted := Claims{"token_type": "Bearer", "expires_in": int(lifetime.Seconds())}
	switch r.PostForm.Get("grant_type") {
	case "client_credentials":
	case "urn:ietf:params:oauth:grant-type:token-exchange":
		user := i.users[r.PostForm.Get("subject_token")]
		if user == nil || r.PostForm.Get("subject_token_type") != accessToken {
			refuse(w, "invalid_request") // RFC 8693 section 2.2.2
			return
		}
		claims, granted["issued_token_type"] = merge(claims, Claims{"act": Claims{"sub": client.ID}}, user), accessToken
	default:
		refuse(w, "unsupported_grant_type")
		return
	}

	if proof := r.Header.Get("DPoP"); proof != "" {
		thumbprint, refusal := i.checkProof(proof)
		if i.nonce != "" {
			w.Header().Set("DPoP-Nonce", i.nonce)
		}
		if refusal != "" {
			refuse(w, refusal)
			return
		}
		claims["cnf"], granted["token_type"] = Claims{"jkt": thumbprint}, "DPoP"
	} else if held := certificate(r); held != nil {
		claims["cnf"] = BoundTo(held.Raw)
	}
	i.granted++
	granted["access_token"] = i.mint(claims)
	answer(w, http.StatusOK, granted)
}

func (i *Issuer) checkProof(text string) (thumbprint, refusal string) {
	const invalid = "invalid_dpop_proof"
	proof, err := jwt.ParseSigned(text, []jose.SignatureAlgorithm{jose.ES256})
	if err != nil {
		return "", invalid
	}
	var claims struct {
		jwt.Claims
		Method string `json:"htm"`
		URL    string `json:"htu"`
		Nonce  string `json:"nonce"`
	}
	header := proof.Headers[0]
	switch {
	case header.JSONWebKey == nil || header.ExtraHeaders[jose.HeaderType] != "dpop+jwt" || proof.Claims(header.JSONWebKey, &claims) != nil,
		claims.Method != http.MethodPost || claims.URL != i.url+TokenPath,
		claims.ID == "" || i.proofs[claims.ID] || time.Since(claims.IssuedAt.Time()).Abs() > time.Minute:
		return "", invalid
	case i.nonce != "" && claims.Nonce != i.nonce:
		return "", "use_dpop_nonce"
	}
	i.proofs[claims.ID] = true
	return thumbprintOf(header.JSONWebKey), ""
}

// introspect answers any registered client, about any access token.
func (i *Issuer) introspect(w http.ResponseWriter, r *http.Request, _ Client) {
	token := r.PostForm.Get("token")
	var claims jwt.Claims
	if i.active[token] == nil || must(jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.ES256})).UnsafeClaimsWithoutVerification(&claims) != nil ||
		claims.ValidateWithLeeway(jwt.Expected{}, 0) != nil {
		answer(w, http.StatusOK, Claims{"active": false})
		return
	}
	answer(w, http.StatusOK, merge(i.active[token], Claims{"active": true}))
}
