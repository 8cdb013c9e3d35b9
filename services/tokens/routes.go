package tokens

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/emmansun/gmsm/smx509"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
)

const (
	maxRequest     = 256 << 10
	requestTimeout = 30 * time.Second
)

// A visit is one request's config, and the verified certificate of its connection, if any.
type visit struct {
	*snapshot
	certificate, subject string
}

type visitKey struct{}

func visitOf(ctx context.Context) *visit { return ctx.Value(visitKey{}).(*visit) }

func (s *Service) routes() http.Handler {
	library, mux := op.RegisterServer(server{Service: s}, endpoints, op.WithServerCORSOptions(nil)), http.NewServeMux()
	for _, pattern := range []string{"POST /token", "POST /introspect", "POST /revoke", "GET /jwks", "GET " + oidc.DiscoveryEndpoint} {
		mux.Handle(pattern, library)
	}
	mux.HandleFunc("GET /.well-known/oauth-authorization-server", func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path = oidc.DiscoveryEndpoint
		library.ServeHTTP(w, r.WithContext(r.Context()))
	})
	mux.Handle("POST /consents", s.forUser(s.giveConsent))
	mux.Handle("GET /consents", s.forUser(s.listConsents))
	mux.Handle("DELETE /consents/{id}", s.forUser(s.withdrawConsent))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{snapshot: s.current.Load()}
		if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
			if leaf, err := smx509.ParseCertificate(r.TLS.PeerCertificates[0].Raw); err == nil {
				v.certificate, v.subject = keyfile.Thumbprint(leaf.Raw), keyfile.Subject(leaf)
			}
		}
		ctx, cancel := context.WithTimeout(context.WithValue(r.Context(), visitKey{}, v), requestTimeout)
		defer cancel()
		r.Body, r.URL.RawQuery = http.MaxBytesReader(w, r.Body, maxRequest), "" // the library would take a secret from the query, which proxies log
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r.WithContext(ctx))
	})
}

// forUser serves a user who has signed in to one of the bank's own portals. A partner's token for that user will not do.
func (s *Service) forUser(serve func(*http.Request, *oauth.Token) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var answer any
		user, err := visitOf(r.Context()).user(r)
		if refused, ok := errors.AsType[*oauth.Error](err); ok {
			w.Header().Set("WWW-Authenticate", `Bearer error="invalid_token"`)
			op.WriteError(w, r, op.NewStatusError(&oidc.Error{ErrorType: "invalid_token", Description: refused.Description}, http.StatusUnauthorized), nil)
			return
		} else if err == nil {
			answer, err = serve(r, user)
		}
		if errors.Is(err, ErrNoConsent) {
			op.WriteError(w, r, op.NewStatusError(oidc.ErrInvalidRequest().WithDescription("%v", err), http.StatusNotFound), nil)
		} else if errors.Is(err, ErrTooOften) {
			op.WriteError(w, r, op.NewStatusError(oidc.ErrInvalidRequest().WithDescription("%v", err), http.StatusTooManyRequests), nil)
		} else if err != nil {
			op.WriteError(w, r, s.refusal(err), nil)
		} else {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(answer) // the caller may have left
		}
	})
}

func (v *visit) user(r *http.Request) (*oauth.Token, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if v.provider == nil || !strings.EqualFold(scheme, "Bearer") {
		return nil, &oauth.Error{Description: "this needs the token of a user who has signed in to a portal of the bank's, as Authorization: Bearer"}
	}
	return v.provider.VerifyUser(r.Context(), "portals", token, v.Portals, oauth.Holder{Certificate: v.certificate})
}

func (s *Service) giveConsent(r *http.Request, user *oauth.Token) (any, error) {
	var terms Terms
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if decoder.Decode(&terms) != nil {
		return nil, oidc.ErrInvalidRequest().WithDescription("the body must be a JSON object of at most 256 KiB, with client, scopes, accounts, and ends as in RFC 3339")
	} else if err := terms.Check(visitOf(r.Context()).Tokens); err != nil {
		return nil, oidc.ErrInvalidRequest().WithDescription("%v", err)
	} else if !within(terms.Accounts, user.Accounts) {
		return nil, oidc.ErrInvalidRequest().WithDescription("an account is not among the user's")
	}
	return s.Give(r.Context(), User{user.Tenant, user.Subject}, terms, "its user")
}

func (s *Service) listConsents(r *http.Request, user *oauth.Token) (any, error) {
	consents, err := s.Consents(r.Context(), User{user.Tenant, user.Subject})
	return map[string]any{"consents": consents}, err
}

func (s *Service) withdrawConsent(r *http.Request, user *oauth.Token) (any, error) {
	c, err := s.Consent(r.Context(), r.PathValue("id"))
	if err != nil {
		return nil, err
	} else if c.User != (User{user.Tenant, user.Subject}) {
		return nil, ErrNoConsent
	}
	return s.Withdraw(r.Context(), c.ID, "its user")
}
