package oauth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4/json" // which refuses a repeated name

	"github.com/qifeng-gateway/qifeng/internal/config/settings"
)

type introspector struct {
	settings.Introspection
	options  Options
	endpoint *endpoint
	servers  sync.Map // from an app to its *server
}

// serverFor gives each app connections of its own, so that its bad tokens, which no rate counts, hold up only itself.
func (i *introspector) serverFor(app string) *server {
	s, known := i.servers.Load(app)
	if !known {
		s, _ = i.servers.LoadOrStore(app, newServer(i.options))
	}
	return s.(*server)
}

// accessTokenTypes leave out refresh and ID tokens, which an issuer also calls active.
var accessTokenTypes = []any{nil, "bearer", "dpop", "access_token"}

func (i *introspector) vouch(ctx context.Context, app, token string) (map[string]any, time.Time, error) {
	until := time.Now().Add(i.Cache)
	claims, err := i.ask(ctx, app, token)
	if err != nil {
		return nil, until, fmt.Errorf("introspection: %w", err)
	}
	kind := claims["token_type"]
	if text, ok := kind.(string); ok {
		kind = strings.ToLower(text)
	}
	switch {
	case claims["active"] != true:
		return nil, until, invalidToken("the issuer says that the token is not active")
	case !slices.Contains(accessTokenTypes, kind):
		return nil, until, invalidToken("the token is not an access token")
	case claims["iss"] == nil: // optional here, since we know whom we asked
		claims["iss"] = i.options.Issuer
	}
	return claims, until, nil
}

func (i *introspector) probe(ctx context.Context) (string, error) {
	claims, err := i.ask(ctx, theGateway, rand.Text())
	if err == nil && claims["active"] == true {
		return "", errors.New("its introspection endpoint calls a made-up token active")
	}
	return "it answers introspection", err
}

func (i *introspector) ask(ctx context.Context, app, token string) (map[string]any, error) {
	form := url.Values{"token": {token}, "token_type_hint": {"access_token"}}
	if i.ClientSecret == "" {
		form.Set("client_id", i.ClientID)
	}
	location, err := i.endpoint.locate(ctx, i.serverFor(app))
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequest(http.MethodPost, location, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header["Idempotency-Key"] = nil // not sent; lets net/http retry when an idle connection has just closed
	if i.ClientSecret != "" {
		request.SetBasicAuth(url.QueryEscape(i.ClientID), url.QueryEscape(i.ClientSecret)) // RFC 6749, section 2.3.1
	}
	text, err := i.serverFor(app).do(ctx, request)
	if err != nil {
		return nil, err
	}
	var claims map[string]any
	err = json.Unmarshal(text, &claims)
	if _, says := claims["active"].(bool); err != nil || !says {
		return nil, errors.New(`the answer is not a JSON object with "active" true or false`)
	}
	return claims, nil
}
