package payments

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/services/internal/vouch"
)

const sessionLifetime, signInLifetime = 30 * time.Minute, 10 * time.Minute

// A provider is the bank's OpenID provider. It is found on first use, so that the service can start before it.
type provider struct {
	settings config.Approval
	client   *http.Client
	found    atomic.Pointer[oidc.Provider]
}

func newProvider(settings config.Approval) *provider {
	return &provider{settings: settings, client: &http.Client{Transport: vouch.Transport(settings.IssuerTLS, 4), Timeout: 10 * time.Second}}
}

func (p *provider) flow(ctx context.Context) (*oauth2.Config, *oidc.IDTokenVerifier, error) {
	if p.found.Load() == nil {
		found, err := oidc.NewProvider(oidc.ClientContext(ctx, p.client), p.settings.Issuer)
		if err != nil {
			return nil, nil, err
		}
		p.found.Store(found)
	}
	s, found := p.settings, p.found.Load()
	return &oauth2.Config{
		ClientID: s.ClientID, ClientSecret: s.ClientSecret, Endpoint: found.Endpoint(), RedirectURL: s.Origin.JoinPath("callback").String(), Scopes: []string{oidc.ScopeOpenID},
	}, found.Verifier(&oidc.Config{ClientID: s.ClientID}), nil
}

// TryProvider looks for the OpenID provider.
func TryProvider(ctx context.Context, settings config.Approval) error {
	_, _, err := newProvider(settings).flow(ctx)
	return err
}

// A slip is something that the browser keeps for us, sealed, so that any process can take it back.
type slip[T any] struct {
	Value T         `json:"value"`
	Ends  time.Time `json:"ends"`
}

func sealSlip[T any](s *Service, kind string, value T, lifetime time.Duration) string {
	sealed, _ := s.DB.Seal("slip", kind, slip[T]{value, time.Now().Add(lifetime)}) // it is plain data
	return base64.RawURLEncoding.EncodeToString(sealed)
}

func openSlip[T any](s *Service, kind, text string) (value T, ok bool) {
	var opened slip[T]
	sealed, _ := base64.RawURLEncoding.DecodeString(text) // what is left of a bad one does not open
	if s.DB.Unseal("slip", kind, sealed, &opened) != nil || time.Now().After(opened.Ends) {
		return value, false
	}
	return opened.Value, true
}

// cookie has the prefix that keeps neighbouring hosts from setting it, where there is TLS.
func (s *Service) cookie(kind string) *http.Cookie {
	c := &http.Cookie{Name: "qifeng-" + kind, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: s.current.Load().Approval.Origin.Scheme == "https"}
	if c.Secure {
		c.Name = "__Host-" + c.Name
	}
	return c
}

func setCookie[T any](s *Service, w http.ResponseWriter, kind string, value T, lifetime time.Duration) {
	c := s.cookie(kind)
	c.Value, c.MaxAge = sealSlip(s, kind, value, lifetime), int(lifetime.Seconds())
	http.SetCookie(w, c)
}

func readCookie[T any](s *Service, r *http.Request, kind string) (value T, ok bool) {
	c, err := r.Cookie(s.cookie(kind).Name)
	if err != nil {
		return value, false
	}
	return openSlip[T](s, kind, c.Value)
}

// A session counts only under the provider that began it.
type session struct{ Issuer, Subject string }

func (s *Service) subject(r *http.Request) string {
	if known, _ := readCookie[session](s, r, "session"); known.Issuer == s.current.Load().Approval.Issuer {
		return known.Subject
	}
	return ""
}

type signIn struct{ State, Nonce, Verifier, Path string }

// beginSignIn leads back to the request's own path.
func (s *Service) beginSignIn(w http.ResponseWriter, r *http.Request) {
	flow, _, err := s.current.Load().provider.flow(r.Context())
	if err != nil {
		s.log.Warn("the approvers' provider does not answer", "error", err)
		http.Error(w, "暂时无法登录。Signing in is not possible now.", http.StatusServiceUnavailable)
		return
	}
	begun := signIn{rand.Text(), rand.Text(), oauth2.GenerateVerifier(), r.URL.EscapedPath()}
	setCookie(s, w, "sign-in", begun, signInLifetime)
	afresh := oauth2.SetAuthURLParam("prompt", "login") // or single sign-on would undo a signing out
	http.Redirect(w, r, flow.AuthCodeURL(begun.State, afresh, oidc.Nonce(begun.Nonce), oauth2.S256ChallengeOption(begun.Verifier)), http.StatusFound)
}

func (s *Service) finishSignIn(w http.ResponseWriter, r *http.Request) {
	begun, ok := readCookie[signIn](s, r, "sign-in")
	if !ok || r.FormValue("state") != begun.State {
		http.Error(w, "请重新打开链接。Please open the link again.", http.StatusBadRequest)
		return
	}
	p := s.current.Load().provider
	subject, err := p.redeem(r.Context(), r.FormValue("code"), begun)
	if err != nil {
		s.log.Info("a sign-in failed", "why", err)
		http.Error(w, "登录失败。Signing in has failed.", http.StatusUnauthorized)
		return
	}
	setCookie(s, w, "sign-in", signIn{}, -time.Second)
	setCookie(s, w, "session", session{p.settings.Issuer, subject}, sessionLifetime)
	http.Redirect(w, r, begun.Path, http.StatusFound)
}

// redeem quotes none of the provider's answers, which could hold a token.
func (p *provider) redeem(ctx context.Context, code string, begun signIn) (subject string, _ error) {
	ctx = oidc.ClientContext(ctx, p.client)
	flow, verifier, err := p.flow(ctx)
	if err != nil {
		return "", err
	}
	tokens, err := flow.Exchange(ctx, code, oauth2.VerifierOption(begun.Verifier))
	if err != nil {
		return "", errors.New("the provider gave no token for the code; check the client's ID, secret and redirect URI")
	}
	text, _ := tokens.Extra("id_token").(string)
	token, err := verifier.Verify(ctx, text)
	if err != nil || token.Nonce != begun.Nonce || token.Subject == "" {
		return "", errors.New("the ID token is not the provider's, or not for this client and this sign-in")
	}
	return token.Subject, nil
}

func (s *Service) signOut(w http.ResponseWriter, _ *http.Request) {
	setCookie(s, w, "session", session{}, -time.Second)
	w.WriteHeader(http.StatusNoContent)
}
