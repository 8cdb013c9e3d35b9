package adapter

import (
	"crypto/ecdsa"
	"crypto/tls"
	"errors"
	"net/http"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/partner/callers"
	"github.com/qifeng-gateway/qifeng/internal/partner/tokenclient"
)

// OAuth says how an Adapter gets its access tokens.
type OAuth struct {
	TokenEndpoint string
	// Without a ClientSecret, the certificate in TLS or TLCP authenticates the client.
	ClientID, ClientSecret string
	// TLS or TLCP is for the token endpoint.
	TLS  *tls.Config
	TLCP *TLCPConfig

	// ClientCredentials serves requests without Authorization, with the client's
	// own rights. TokenExchange serves those with a user's token as
	// "Authorization: Bearer", by RFC 8693. A request that neither serves is refused.
	ClientCredentials, TokenExchange bool
	// Scope, Resource and Audience are asked for, if set.
	Scope, Resource, Audience string

	// CertificateBound binds tokens by RFC 8705 and not by DPoP. The gateway must
	// then see the certificate that the token endpoint saw.
	CertificateBound bool
	// DPoPKey is on P-256. New makes one by default.
	DPoPKey *ecdsa.PrivateKey
}

func (o *OAuth) newClient() (*tokenclient.Client, error) {
	return tokenclient.New(tokenclient.Config{
		TokenEndpoint: o.TokenEndpoint, ClientID: o.ClientID, ClientSecret: o.ClientSecret, TLS: o.TLS, TLCP: o.TLCP.forHandshakes(),
		ClientCredentials: o.ClientCredentials, TokenExchange: o.TokenExchange, Scope: o.Scope, Resource: o.Resource, Audience: o.Audience,
		CertificateBound: o.CertificateBound, DPoPKey: o.DPoPKey,
	})
}

const (
	codeUserTokenRequired = "user_token_required"
	codeTokenUnavailable  = "token_unavailable"
)

// takeUserToken keeps the user's token from the gateway. What is not a user's
// token is never taken for the lack of one, which could raise the call's rights.
func (x *exchange) takeUserToken() error {
	given := x.outgoing.header["Authorization"]
	if x.tokens == nil || given == nil {
		return nil
	}
	x.outgoing.header.Del("Authorization")
	if x.userToken = callers.Bearer(strings.Join(given, ", ")); x.userToken == "" {
		return ownFault(http.StatusUnauthorized, codeUserTokenRequired, "Authorization must be Bearer and one token")
	}
	return nil
}

// presentToken gives the next try its access token and proof.
func (x *exchange) presentToken() (err error) {
	if x.tokens == nil {
		return nil
	}
	if x.token, err = x.tokens.Token(x.ctx, x.userToken); err == nil {
		err = x.tokens.Present(x.token, x.outgoing.header, x.outgoing.method, x.origin+x.outgoing.target)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, tokenclient.ErrNoUser):
		return ownFault(http.StatusUnauthorized, codeUserTokenRequired, "%v", err)
	case errors.Is(err, tokenclient.ErrNoExchange):
		return ownFault(http.StatusBadRequest, "user_token_unexpected", "%v", err)
	case errors.Is(err, tokenclient.ErrUserRefused):
		return ownFault(http.StatusUnauthorized, "user_token_refused", "%v", err)
	case errors.Is(err, tokenclient.ErrRefused):
		return ownFault(http.StatusBadGateway, "token_refused", "%v", err)
	}
	return ownFault(http.StatusServiceUnavailable, codeTokenUnavailable, "%v", err)
}

// ask sends the outgoing request. If the gateway challenges, it does so once more with a nonce, and once more with a new token.
// An upstream's 401 has no challenge, and may follow an effect.
func (x *exchange) ask() (*answer, error) {
	for tookNonce, renewed := false, false; ; {
		got, err := x.try()
		if err != nil || x.tokens == nil || got.head.Status != http.StatusUnauthorized || got.head.Headers["www-authenticate"] == "" {
			return got, err
		}
		if nonce := got.head.Headers["dpop-nonce"]; nonce != "" && !tookNonce {
			x.tokens.UseNonce(nonce)
			tookNonce = true
			continue
		}
		if x.tokens.Drop(x.token); renewed {
			return got, nil
		}
		renewed = true
	}
}
