// Package tokenclient gets a partner's OAuth access tokens, keeps them, and
// proves that it holds them. Its errors quote no token, secret or answer.
package tokenclient

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/emmansun/gmsm/sm3"
	"golang.org/x/sync/singleflight"

	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
	"github.com/qifeng-gateway/qifeng/internal/transport/tlcp"
)

const (
	maxKept = 4096
	// outagePause spares calls the wait for a token endpoint that has just failed.
	outagePause = 5 * time.Second
)

// Config is adapter.OAuth, which explains the fields.
type Config struct {
	TokenEndpoint          string
	ClientID, ClientSecret string
	TLS                    *tls.Config
	TLCP                   *tlcp.Config

	ClientCredentials, TokenExchange bool
	Scope, Resource, Audience        string

	CertificateBound bool
	DPoPKey          *ecdsa.PrivateKey
}

// A Client is safe for concurrent use.
type Client struct {
	config       Config
	transport    *http.Transport
	prover       *prover      // nil for certificate-bound tokens
	nonce        atomic.Value // the token endpoint's latest, a string
	gatewayNonce atomic.Value // and the gateway's

	flights singleflight.Group
	mu      sync.Mutex
	kept    map[holder]*Token
}

// A holder is the digest of a user's own token, or of nothing for the client itself.
type holder [sm3.Size]byte

// A Token is an access token.
type Token struct {
	text           string
	holder         holder
	renew, expires time.Time
}

// New checks a Config and returns its Client.
func New(config Config) (*Client, error) {
	endpoint, err := url.Parse(config.TokenEndpoint)
	secured := config.TLS != nil || config.TLCP != nil
	switch {
	case err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" || endpoint.User != nil:
		return nil, errors.New("TokenEndpoint must be an http or https URL without a password")
	case config.TLS != nil && config.TLCP != nil:
		return nil, errors.New("TLCP excludes TLS")
	case secured && endpoint.Scheme != "https":
		return nil, errors.New("TokenEndpoint must be https, since TLS or TLCP is set")
	case config.ClientID == "":
		return nil, errors.New("ClientID is required")
	case !config.ClientCredentials && !config.TokenExchange:
		return nil, errors.New("ClientCredentials or TokenExchange is required")
	case !secured && (config.ClientSecret == "" || config.CertificateBound):
		return nil, errors.New("TLCP or TLS is required with CertificateBound, and without a ClientSecret")
	case config.CertificateBound && config.DPoPKey != nil:
		return nil, errors.New("CertificateBound excludes DPoPKey")
	}
	way := secure.Client{TLS: config.TLS, TLCP: config.TLCP}.WayTo(endpoint)
	c := &Client{
		config: config, kept: map[holder]*Token{},
		transport: &http.Transport{DialContext: way.DialContext, DialTLSContext: way.DialContext, MaxConnsPerHost: 64, IdleConnTimeout: 30 * time.Second},
	}
	if !config.CertificateBound {
		if c.prover, err = newProver(config.DPoPKey); err != nil {
			return nil, fmt.Errorf("DPoPKey: %w", err)
		}
	}
	return c, nil
}

// Token returns an access token in exchange for a user's token or, if that is
// empty, the client's own. Calls that need the same one share a request.
func (c *Client) Token(ctx context.Context, userToken string) (*Token, error) {
	switch {
	case userToken == "" && !c.config.ClientCredentials:
		return nil, ErrNoUser
	case userToken != "" && !c.config.TokenExchange:
		return nil, ErrNoExchange
	}
	who := holder(sm3.Sum([]byte(userToken)))
	if token := c.lookUp(who); token.fresh() {
		return token, nil
	}
	result, err := retry.Receive(ctx, c.flights.DoChan(string(who[:]), func() (any, error) { return c.renew(who, userToken) }))
	token, _ := result.Val.(*Token)
	return token, cmp.Or(err, result.Err)
}

func (t *Token) fresh() bool { return t != nil && time.Now().Before(t.renew) }

// renew rides out an outage on a token that is still valid, but not a refusal.
func (c *Client) renew(who holder, userToken string) (*Token, error) {
	if token := c.lookUp(who); token.fresh() { // a flight has just landed
		return token, nil
	}
	token, err := c.fetch(userToken)
	if err == nil {
		token.holder = who
		c.keep(token)
		return token, nil
	}
	if errors.Is(err, ErrUnavailable) {
		if old := c.postpone(who); old != nil {
			return old, nil
		}
	}
	c.Drop(c.lookUp(who))
	return nil, err
}

// postpone puts off the renewal of a token, or returns nil if none is valid.
func (c *Client) postpone(who holder) *Token {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.kept[who]
	if old == nil || !time.Now().Before(old.expires) {
		return nil
	}
	same := *old
	same.renew = time.Now().Add(min(outagePause, time.Until(old.expires))).Round(0)
	c.kept[who] = &same
	return &same
}

func (c *Client) lookUp(who holder) *Token {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.kept[who]
}

// keep makes room by forgetting the token that expires first.
func (c *Client) keep(token *Token) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kept[token.holder] = token; len(c.kept) <= maxKept {
		return
	}
	first := token
	for _, other := range c.kept {
		if other.expires.Before(first.expires) {
			first = other
		}
	}
	delete(c.kept, first.holder)
}

// Drop forgets a token, if there is one. It leaves a successor alone, so that
// many calls that fail together cause one renewal.
func (c *Client) Drop(token *Token) {
	if token == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if kept := c.kept[token.holder]; kept != nil && kept.text == token.text {
		delete(c.kept, token.holder)
	}
}

// Present sets the headers with which one request shows a token.
func (c *Client) Present(token *Token, header http.Header, method, url string) error {
	if c.prover == nil {
		header.Set("Authorization", "Bearer "+token.text)
		header.Del(headerProof)
		return nil
	}
	nonce, _ := c.gatewayNonce.Load().(string)
	proof, err := c.prover.prove(method, url, token.text, nonce)
	header.Set("Authorization", "DPoP "+token.text)
	header.Set(headerProof, proof)
	return err
}

// UseNonce has the proofs that Present makes carry a nonce.
func (c *Client) UseNonce(nonce string) { c.gatewayNonce.Store(nonce) }

// CloseIdleConnections closes the idle connections to the token endpoint.
func (c *Client) CloseIdleConnections() { c.transport.CloseIdleConnections() }
