package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4/json"
)

// An endpoint is one of an issuer's URLs: as the config gives it, or else as the issuer's metadata does.
type endpoint struct {
	given   string
	member  string // of the metadata
	options Options
	found   atomic.Pointer[finding]
}

type finding struct {
	url string
	due time.Time
}

// locate keeps to what it found last while the metadata cannot be read.
func (e *endpoint) locate(ctx context.Context, s *server) (string, error) {
	if e.given != "" {
		return e.given, nil
	}
	known := e.found.Load()
	if known != nil && time.Now().Before(known.due) {
		return known.url, nil
	}
	found, err := e.discover(ctx, s)
	if err != nil && known == nil {
		return "", fmt.Errorf("discovery: %w", err)
	} else if err != nil {
		found = known.url
	}
	e.found.Store(&finding{found, time.Now().Add(e.options.KeysRefresh)})
	return found, nil
}

// discover tries the place of OpenID Connect, and then that of RFC 8414.
func (e *endpoint) discover(ctx context.Context, s *server) (string, error) {
	issuer, err := url.Parse(strings.TrimSuffix(e.options.Issuer, "/"))
	if err != nil {
		return "", err
	}
	text, err := s.get(ctx, issuer.String()+"/.well-known/openid-configuration")
	if errors.Is(err, errStatus) {
		text, err = s.get(ctx, issuer.Scheme+"://"+issuer.Host+"/.well-known/oauth-authorization-server"+issuer.EscapedPath())
	}
	if err != nil {
		return "", err
	}
	var metadata map[string]any
	if json.Unmarshal(text, &metadata) != nil || metadata["issuer"] != e.options.Issuer {
		return "", fmt.Errorf("the metadata is not JSON whose issuer is exactly %s", e.options.Issuer)
	}
	named, _ := metadata[e.member].(string)
	if found, err := url.Parse(named); err != nil || found.Host == "" || found.Scheme != "https" && found.Scheme != issuer.Scheme {
		return "", fmt.Errorf("the metadata has no %s that is as secure as the issuer's URL", e.member)
	}
	return named, nil
}
