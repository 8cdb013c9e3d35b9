package tokenclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
)

const (
	timeout   = 10 * time.Second
	maxAnswer = 64 << 10
	// maxLifetime bounds how long a user's logging out can go unnoticed.
	maxLifetime = time.Hour
)

// Each error of Token, but a context's, wraps one of these.
var (
	ErrNoUser      = errors.New("this adapter acts only for users: send the user's token as Authorization: Bearer")
	ErrNoExchange  = errors.New("this adapter does not exchange users' tokens, and would act with its own rights: send no Authorization")
	ErrUserRefused = errors.New("the token endpoint refused the user's token")
	ErrRefused     = errors.New("the token endpoint gave no usable token")
	ErrUnavailable = errors.New("no answer from the token endpoint")
)

// knownErrors may be repeated. Any other text could hold what we sent.
var knownErrors = []string{
	"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type",
	"invalid_scope", "invalid_target", "invalid_dpop_proof", "use_dpop_nonce",
}

var token68 = regexp.MustCompile(`^[\w.~+/-]+=*$`)

// A reply is the token endpoint's, good or bad.
type reply struct {
	status      int
	AccessToken string      `json:"access_token"`
	TokenType   string      `json:"token_type"`
	ExpiresIn   json.Number `json:"expires_in"`
	Error       string      `json:"error"`
}

// fetch has a deadline of its own, since it serves calls that may each leave.
func (c *Client) fetch(userToken string) (*Token, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	asked, form := time.Now(), c.form(userToken)
	got, err := c.post(ctx, form)
	if err == nil && got.Error == "use_dpop_nonce" {
		got, err = c.post(ctx, form)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, withoutWire(err))
	}
	if got.status != http.StatusOK {
		return nil, got.refusal(userToken != "")
	}

	wantType := "DPoP"
	if c.prover == nil {
		wantType = "Bearer"
	}
	seconds, err := cmp.Or(got.ExpiresIn, "60").Float64()
	switch {
	case err != nil || seconds <= 0 || !token68.MatchString(got.AccessToken):
		return nil, fmt.Errorf("%w: its answer is malformed", ErrRefused)
	case !strings.EqualFold(got.TokenType, wantType):
		return nil, fmt.Errorf("%w: token_type is not %s, so the token is not bound as configured", ErrRefused, wantType)
	}
	lifetime := time.Duration(min(seconds, maxLifetime.Seconds()) * float64(time.Second))
	expires := asked.Add(lifetime).Round(0) // by the wall clock, which runs while a machine sleeps
	return &Token{text: got.AccessToken, expires: expires, renew: expires.Add(-min(lifetime/4, time.Minute))}, nil
}

func (c *Client) form(userToken string) url.Values {
	form := url.Values{"grant_type": {"client_credentials"}, "scope": {c.config.Scope}, "resource": {c.config.Resource}, "audience": {c.config.Audience}}
	if userToken != "" {
		form.Set("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange")
		form.Set("subject_token", userToken)
		form.Set("subject_token_type", "urn:ietf:params:oauth:token-type:access_token")
	}
	if c.config.ClientSecret == "" {
		form.Set("client_id", c.config.ClientID) // RFC 8705 section 2
	}
	maps.DeleteFunc(form, func(_ string, values []string) bool { return values[0] == "" })
	return form
}

// post follows no redirect, which would carry the user's token elsewhere.
func (c *Client) post(ctx context.Context, form url.Values) (*reply, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.config.TokenEndpoint, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Accept", "application/json")
	if c.config.ClientSecret != "" {
		request.SetBasicAuth(url.QueryEscape(c.config.ClientID), url.QueryEscape(c.config.ClientSecret)) // RFC 6749 section 2.3.1
	}
	if c.prover != nil {
		nonce, _ := c.nonce.Load().(string)
		proof, err := c.prover.prove(http.MethodPost, c.config.TokenEndpoint, "", nonce)
		if err != nil {
			return nil, err
		}
		request.Header.Set(headerProof, proof)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if nonce := response.Header.Get("DPoP-Nonce"); nonce != "" {
		c.nonce.Store(nonce)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	got := &reply{status: response.StatusCode}
	if json.Unmarshal(body, got) != nil {
		got.AccessToken = ""
	}
	return got, err
}

func (r *reply) refusal(forUser bool) error {
	kind := ErrRefused
	switch {
	case r.status >= http.StatusInternalServerError || r.status == http.StatusTooManyRequests:
		kind = ErrUnavailable
	case forUser && (r.Error == "invalid_request" || r.Error == "invalid_grant"):
		kind = ErrUserRefused
	}
	if slices.Contains(knownErrors, r.Error) {
		return fmt.Errorf("%w: status %d, %s", kind, r.status, r.Error)
	}
	return fmt.Errorf("%w: status %d", kind, r.status)
}

// withoutWire hides net/http's complaints about an answer, which quote it.
func withoutWire(err error) error {
	_, network := errors.AsType[net.Error](err)
	_, certificate := errors.AsType[*tls.CertificateVerificationError](err)
	if network || certificate || errors.As(err, new(secure.TLCPError)) || errors.Is(err, secure.ErrProxy) {
		return err
	}
	return errors.New("its answer is cut, or does not use the URL's scheme")
}
