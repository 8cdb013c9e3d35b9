package tokens

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/config"
)

// proofWindow is how far a DPoP proof's time may be from ours.
const proofWindow = time.Minute

// A server is the Service as an op.Server. The library reads the requests and writes the answers, and refuses the grants that are not named here.
type server struct {
	op.UnimplementedServer
	*Service
}

var endpoints = op.Endpoints{
	Token: op.NewEndpoint("token"), Introspection: op.NewEndpoint("introspect"), Revocation: op.NewEndpoint("revoke"), JwksURI: op.NewEndpoint("jwks"),
}

func (s server) Discovery(ctx context.Context, _ *op.Request[struct{}]) (*op.Response, error) {
	current := visitOf(ctx).snapshot
	methods := []string{"client_secret_basic", "client_secret_post"}
	certificates := current.TLS != nil && current.TLS.ClientCAs != nil
	if certificates {
		methods = append(methods, "tls_client_auth")
	}
	return op.NewResponse(map[string]any{
		"issuer": current.Issuer, "jwks_uri": endpoints.JwksURI.Absolute(current.Issuer), "token_endpoint": endpoints.Token.Absolute(current.Issuer),
		"introspection_endpoint": endpoints.Introspection.Absolute(current.Issuer), "revocation_endpoint": endpoints.Revocation.Absolute(current.Issuer),
		"grant_types_supported": []oidc.GrantType{oidc.GrantTypeClientCredentials, oidc.GrantTypeTokenExchange}, "response_types_supported": []string{},
		"token_endpoint_auth_methods_supported": methods, "revocation_endpoint_auth_methods_supported": methods,
		"introspection_endpoint_auth_methods_supported": methods[:2], "tls_client_certificate_bound_access_tokens": certificates,
		"dpop_signing_alg_values_supported": oauth.ProofAlgorithms(),
	}), nil
}

func (s server) Keys(ctx context.Context, _ *op.Request[struct{}]) (*op.Response, error) {
	published := []any{}
	for _, k := range visitOf(ctx).keys.inUse() {
		published = append(published, k.published)
	}
	return op.NewResponse(map[string]any{"keys": published}), nil
}

// A client has those methods of op.Client that the grants here need.
type client struct {
	op.Client
	settings *config.TokenClient
}

func (c client) GetID() string             { return c.settings.ID }
func (client) AuthMethod() oidc.AuthMethod { return oidc.AuthMethodBasic }

func (c client) GrantTypes() (grants []oidc.GrantType) {
	if c.settings.Service != nil {
		grants = append(grants, oidc.GrantTypeClientCredentials)
	}
	if c.settings.SignIns != nil {
		grants = append(grants, oidc.GrantTypeTokenExchange)
	}
	return grants
}

func (s server) VerifyClient(ctx context.Context, r *op.Request[op.ClientCredentials]) (op.Client, error) {
	known, err := visitOf(ctx).authenticate(r.Data)
	return client{settings: known}, err
}

// authenticate wants all that the client has: its secret, its certificate, or both.
func (v *visit) authenticate(shown *op.ClientCredentials) (*config.TokenClient, error) {
	known := v.Clients[shown.ClientID]
	if known != nil {
		given, wanted := sha256.Sum256([]byte(shown.ClientSecret)), sha256.Sum256([]byte(known.Secret))
		if subtle.ConstantTimeCompare(given[:], wanted[:]) == 1 && (known.Certificates == nil || known.Certificates.Match(v.certificate, v.subject)) {
			return known, nil
		}
	}
	return nil, op.NewStatusError(oidc.ErrInvalidClient().WithDescription("the client is unknown, or its secret or certificate is wrong"), http.StatusUnauthorized)
}

func (s server) ClientCredentialsExchange(ctx context.Context, r *op.ClientRequest[oidc.ClientCredentialsRequest]) (*op.Response, error) {
	return grant(ctx, s.Service, r, func(known *config.TokenClient, w wish, _ oauth.Holder) (rights, error) {
		return credential(known, w, visitOf(ctx).Tokens)
	})
}

func (s server) TokenExchange(ctx context.Context, r *op.ClientRequest[oidc.TokenExchangeRequest]) (*op.Response, error) {
	v, asked := visitOf(ctx), r.Data
	return grant(ctx, s.Service, r, func(known *config.TokenClient, w wish, shown oauth.Holder) (rights, error) {
		switch {
		case asked.ActorToken != "":
			return rights{}, oidc.ErrInvalidRequest().WithDescription("the actor is the client that asks, so there is no actor_token")
		case !slices.Contains([]oidc.TokenType{oidc.AccessTokenType, oidc.JWTTokenType}, asked.SubjectTokenType),
			!slices.Contains([]oidc.TokenType{oidc.AccessTokenType, ""}, asked.RequestedTokenType):
			return rights{}, oidc.ErrInvalidRequest().WithDescription("only an access token is exchanged, and only for another")
		case v.keys.open(asked.SubjectToken) != nil:
			return rights{}, oidc.ErrInvalidRequest().WithDescription("the token has been delegated once already")
		}
		user, err := v.provider.VerifyUser(ctx, known.ID, asked.SubjectToken, known.SignIns, shown)
		if err != nil {
			return rights{}, err
		}
		consent, err := s.standing(ctx, User{user.Tenant, user.Subject}, known.ID)
		if err != nil {
			return rights{}, err
		}
		return exchange(user, consent, known, w, v.Tokens)
	})
}

// grant issues a token, once the caller has proved the key that it will be bound to.
func grant[T any](ctx context.Context, s *Service, r *op.ClientRequest[T], decide func(*config.TokenClient, wish, oauth.Holder) (rights, error)) (*op.Response, error) {
	v, known := visitOf(ctx), r.Client.(client).settings
	shown, err := s.prove(ctx, v, r.Header.Values("DPoP"))
	if err != nil {
		return nil, s.refusal(err)
	}
	granted, err := decide(known, wish{
		audiences: slices.Concat(r.Form["resource"], r.Form["audience"]), scopes: strings.Fields(r.Form.Get("scope")), accounts: strings.Fields(r.Form.Get("accounts")),
	}, shown)
	if err != nil {
		s.log.Info("token refused", "client", known.ID, "why", err)
		return nil, s.refusal(err)
	}
	c, text, err := s.issue(v.snapshot, granted, known.ID, shown)
	if err != nil {
		return nil, s.refusal(err)
	}
	return op.NewResponse(oidc.TokenExchangeResponse{
		AccessToken: text, IssuedTokenType: oidc.AccessTokenType, TokenType: c.kind(), ExpiresIn: uint64(max(1, c.Expires-c.Issued-1)), Scopes: strings.Fields(c.Scope),
	}), nil
}

// prove uses up the request's DPoP proof.
func (s *Service) prove(ctx context.Context, v *visit, proofs []string) (oauth.Holder, error) {
	shown := oauth.Holder{Certificate: v.certificate}
	if len(proofs) == 0 && v.certificate != "" {
		return shown, nil
	} else if len(proofs) != 1 {
		return shown, &oauth.Error{Code: "invalid_dpop_proof", Description: "every token is bound to its holder, so one DPoP proof or a client certificate is needed"}
	}
	proof, err := oauth.ReadProof(proofs[0], http.MethodPost, endpoints.Token.Absolute(v.Issuer), proofWindow)
	if err != nil {
		return shown, err
	}
	shown.Key = proof.Thumbprint
	first, err := s.DB.FirstUse(ctx, "dpop "+proof.Thumbprint+" "+proof.ID, proof.Issued.Add(proofWindow))
	if err == nil && !first {
		err = &oauth.Error{Code: "invalid_dpop_proof", Description: "the proof's jti was used before"}
	}
	return shown, err
}

// Introspect tells a client only of its own tokens, unless it may know of all.
func (s server) Introspect(ctx context.Context, r *op.Request[op.IntrospectionRequest]) (*op.Response, error) {
	v := visitOf(ctx)
	known, err := v.authenticate(r.Data.ClientCredentials)
	if err != nil {
		return nil, err
	}
	c, err := s.active(ctx, v.snapshot, r.Data.Token)
	if err != nil {
		return nil, s.refusal(err)
	} else if c == nil || c.Client != known.ID && !known.Introspects {
		return op.NewResponse(map[string]bool{"active": false}), nil
	}
	return op.NewResponse(struct {
		Active bool   `json:"active"`
		Type   string `json:"token_type"`
		*claims
	}{true, c.kind(), c}), nil
}

// Revocation answers alike for a token that is no longer active, or never was, as RFC 7009 asks.
func (s server) Revocation(ctx context.Context, r *op.ClientRequest[oidc.RevocationRequest]) (*op.Response, error) {
	c, err := s.active(ctx, visitOf(ctx).snapshot, r.Data.Token)
	if err == nil && c != nil {
		if c.Client != r.Client.GetID() {
			return nil, oidc.ErrUnauthorizedClient().WithDescription("the token was issued to another client")
		}
		err = s.revoke(ctx, c)
	}
	if err != nil {
		return nil, s.refusal(err)
	}
	return op.NewResponse(struct{}{}), nil
}

// refusal keeps the causes of an outage for the log.
func (s *Service) refusal(err error) error {
	ours, isOurs := errors.AsType[*oauth.Error](err)
	switch _, isLibrarys := errors.AsType[*oidc.Error](err); {
	case isLibrarys:
		return err
	case isOurs && ours.Code == "invalid_dpop_proof":
		return &oidc.Error{ErrorType: "invalid_dpop_proof", Description: ours.Description}
	case isOurs:
		return oidc.ErrInvalidRequest().WithDescription("%s", ours.Description) // RFC 8693, section 2.2.2
	case errors.Is(err, errTooMany):
		return op.NewStatusError(&oidc.Error{ErrorType: "temporarily_unavailable", Description: err.Error()}, http.StatusServiceUnavailable)
	}
	s.log.Warn("the token service cannot answer", "error", err)
	return op.NewStatusError(&oidc.Error{ErrorType: "temporarily_unavailable", Description: "the token service cannot answer now"}, http.StatusServiceUnavailable)
}
