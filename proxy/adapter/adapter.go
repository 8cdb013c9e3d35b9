// Package adapter is the partner's side of the gateway. It signs an agent's
// requests, and gives back in the native protocol only what the bank sealed.
//
// An Adapter is both an http.RoundTripper, for an SDK's HTTP client, and an
// http.Handler, for a local endpoint.
package adapter

import (
	"cmp"
	"crypto"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/partner/evidence"
	"github.com/qifeng-gateway/qifeng/internal/partner/tokenclient"
	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// Config sets up an Adapter. The first four fields are required.
type Config struct {
	// Gateway is the bank's scheme and host. Every request goes there, whatever
	// host its URL names. Plain http needs loopback, a Tunnel or a Transport.
	Gateway string
	AppID   string
	// Signer is the partner's signing key. It behaves as gmsm's *sm2.PrivateKey.
	Signer   crypto.Signer
	BankKeys []envelope.TrustedKey
	// KeySet has the adapter follow the bank's rotations, starting from BankKeys.
	KeySet *KeySet

	// Decrypter is the partner's encryption key, for routes that encrypt. Several go in an envelope.Decrypters.
	Decrypter crypto.Decrypter
	// RequireEncryption refuses plaintext in answers below status 400.
	RequireEncryption bool
	// Routes says which paths speak MCP or A2A. All others are plain HTTP.
	Routes []Route
	// SignHeaders are passed on besides those that the profile always signs.
	SignHeaders []string
	// HoldArtifacts keeps an A2A task's artifacts from the agent until the task is verified as COMPLETED.
	HoldArtifacts bool
	// IgnoreMessageIDs takes each A2A message for a new one, for agents that reuse a messageId. An agent's own retry then runs again.
	IgnoreMessageIDs bool
	// Evidence keeps proof of each exchange. The Adapter must then be closed.
	Evidence *Evidence

	// OAuth has the adapter get access tokens. Without it, a request's own
	// Authorization and DPoP headers are signed and passed on.
	OAuth *OAuth
	// TLS or TLCP is for an https Gateway, which is reached through the proxy in HTTPS_PROXY if there is one.
	TLS  *tls.Config
	TLCP *TLCPConfig
	// Tunnel is the host and port of a local tunnel, which is dialled in plain
	// HTTP. Signatures and proofs still name Gateway.
	Tunnel string

	// Keyring, if set, takes the place of BankKeys, for a program that keeps those itself. A Successor must have the same.
	Keyring *envelope.Keyring

	// MaxRequestBody is 4 MiB by default.
	MaxRequestBody int
	// MaxHeld is the most that one stream holds of artifacts, 16 MiB by default.
	MaxHeld int
	// MaxSilence is how long the gateway may send nothing, 3 minutes by default.
	MaxSilence time.Duration
	// ResumeFor is how long a broken stream of a task, or of a call with an idempotency key, is asked for again, 30 seconds by
	// default. A negative value turns resuming off.
	ResumeFor time.Duration
	// Transport reaches the gateway, in place of TLS, TLCP and Tunnel. It must not change
	// requests or decompress answers.
	Transport http.RoundTripper
	// Logger gets an alert for each failed check. It defaults to slog's.
	Logger *slog.Logger
	// Observer is told of each call, for metrics.
	Observer Observer
}

// A Route names the protocol at a path, or below it if the path ends in a slash.
type Route struct {
	Path string
	Kind Kind
	// RootCard says that the card at the root of the host is this A2A route's.
	RootCard bool
}

// A Kind is a route's protocol, which decides the form of errors.
type Kind string

// The kinds of route.
const (
	MCP  Kind = "mcp"
	A2A  Kind = "a2a"
	HTTP Kind = "http"
)

// An Adapter is safe for concurrent use.
type Adapter struct {
	*lineage
	config      Config
	gateway     *url.URL
	origin      string              // the gateway's scheme and host
	tokens      *tokenclient.Client // or nil
	keeper      *evidence.Keeper    // or nil
	routes      call.Routes
	bindings    map[*call.Route]binding
	signHeaders []string
	resuming    atomic.Int64 // streams
}

// New checks a Config and returns its Adapter.
func New(config Config) (*Adapter, error) { return newIn(newLineage(), config) }

func newIn(line *lineage, config Config) (*Adapter, error) {
	gateway, err := url.Parse(config.Gateway)
	switch {
	case err != nil || gateway.Scheme != "http" && gateway.Scheme != "https" || gateway.Host == "" || strings.Trim(gateway.Path, "/") != "":
		return nil, errors.New("adapter: Gateway must be an http or https URL without a path")
	case gateway.Scheme == "http" && config.Tunnel == "" && config.Transport == nil && !isLoopback(config.Gateway):
		return nil, errors.New("adapter: Gateway must be https, unless it is on loopback, or reached by a Tunnel or Transport")
	case !envelope.ValidAppID(config.AppID):
		return nil, fmt.Errorf("adapter: %q is not a valid AppID", config.AppID)
	case config.MaxRequestBody < 0 || config.MaxSilence < 0 || config.MaxHeld < 0:
		return nil, errors.New("adapter: a limit is negative")
	case config.TLS != nil && (gateway.Scheme != "https" || config.Tunnel != ""):
		return nil, errors.New("adapter: TLS needs an https Gateway and no Tunnel")
	case config.TLCP != nil && (gateway.Scheme != "https" || config.Tunnel != "" || config.TLS != nil || config.Transport != nil):
		return nil, errors.New("adapter: TLCP needs an https Gateway, and no Tunnel, TLS or Transport")
	case config.Transport != nil && (config.TLS != nil || config.Tunnel != ""):
		return nil, errors.New("adapter: Transport excludes TLS and Tunnel")
	}
	if err := config.checkKeys(); err != nil {
		return nil, fmt.Errorf("adapter: %w", err)
	}
	config.MaxRequestBody = cmp.Or(config.MaxRequestBody, 4<<20)
	config.MaxHeld = cmp.Or(config.MaxHeld, 16<<20)
	config.MaxSilence = cmp.Or(config.MaxSilence, 3*time.Minute)
	config.ResumeFor = cmp.Or(config.ResumeFor, 30*time.Second)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.Observer = cmp.Or[Observer](config.Observer, noObserver{})
	if config.Transport == nil {
		config.Transport = newTransport(config, gateway)
	}

	a := &Adapter{config: config, gateway: gateway, origin: gateway.Scheme + "://" + gateway.Host, lineage: line, bindings: map[*call.Route]binding{}}
	if config.OAuth != nil {
		if a.tokens, err = config.OAuth.newClient(); err != nil {
			return nil, fmt.Errorf("adapter: OAuth: %w", err)
		}
	}
	if config.Keyring != nil && config.Keyring != a.keys {
		a.keys = config.Keyring
	}
	for _, route := range config.Routes {
		if bindings[route.Kind].protocol == nil {
			return nil, fmt.Errorf("adapter: route %s has the unknown kind %q", route.Path, route.Kind)
		} else if !strings.HasPrefix(route.Path, "/") {
			return nil, fmt.Errorf("adapter: the route %q must start with a slash", route.Path)
		}
		a.routes = append(a.routes, &call.Route{Path: route.Path, Protocol: bindings[route.Kind].protocol, RootCard: route.RootCard})
		a.bindings[a.routes[len(a.routes)-1]] = bindings[route.Kind]
	}
	a.signHeaders = []string{call.PositionHeader, asset.SessionHeader}
	for _, name := range config.SignHeaders {
		if !envelope.Listable(strings.ToLower(name)) {
			return nil, fmt.Errorf("adapter: SignHeaders may not list %q", name)
		}
		a.signHeaders = append(a.signHeaders, strings.ToLower(name))
	}
	if config.Evidence != nil {
		if a.keeper, err = evidence.Open(evidence.Options(*config.Evidence), config.Logger); err != nil {
			return nil, fmt.Errorf("adapter: Evidence: %w", err)
		}
	}
	if err := a.useKeys(); err != nil {
		return nil, errors.Join(fmt.Errorf("adapter: KeySet: %w", err), a.Close())
	}
	a.latest.Store(a)
	return a, nil
}

func (c *Config) checkKeys() error {
	if c.Signer == nil || len(c.BankKeys) == 0 && c.Keyring == nil || slices.ContainsFunc(c.BankKeys, func(k envelope.TrustedKey) bool { return k.Key == nil }) {
		return errors.New("a Signer is required, and BankKeys that each have a Key")
	}
	if _, err := envelope.NewPublicKey(c.Signer.Public()); err != nil {
		return fmt.Errorf("the Signer: %w", err)
	}
	decrypters, several := c.Decrypter.(envelope.Decrypters)
	if !several && c.Decrypter != nil {
		decrypters = envelope.Decrypters{c.Decrypter}
	}
	for _, decrypter := range decrypters {
		if _, err := envelope.NewPublicKey(decrypter.Public()); err != nil {
			return fmt.Errorf("the Decrypter: %w", err)
		}
	}
	return nil
}

// Close closes idle connections and finishes the evidence. If any is kept, requests then fail.
func (a *Adapter) Close() error {
	if a.CloseIdleConnections(); a.keeper == nil {
		return nil
	}
	return a.keeper.Close()
}

// CloseIdleConnections closes the idle connections to the gateway and the token endpoint.
func (a *Adapter) CloseIdleConnections() {
	(&http.Client{Transport: a.config.Transport}).CloseIdleConnections()
	if a.tokens != nil {
		a.tokens.CloseIdleConnections()
	}
}
