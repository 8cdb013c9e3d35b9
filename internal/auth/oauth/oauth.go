// Package oauth verifies access tokens, and that whoever shows one is its holder.
// docs/operators/tokens.md is the reference.
package oauth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// Options describe an issuer.
type Options = settings.Issuer

const cachedTokens = 16384

// theGateway stands in for an app where none asks.
const theGateway = ""

// A source vouches for a token's claims, up to the time when it must be asked again.
type source interface {
	vouch(ctx context.Context, app, token string) (claims map[string]any, until time.Time, err error)
	probe(ctx context.Context) (found string, err error)
}

// An Issuer verifies the tokens of one authorisation server. It is safe for concurrent use.
type Issuer struct {
	options Options
	source  source
	cache   *lru.Cache[[sha256.Size]byte, *Token]
	lookups singleflight.Group
}

// NewIssuer does not connect, so the gateway can start before the server.
func NewIssuer(options Options) *Issuer {
	i := &Issuer{options: options}
	i.cache, _ = lru.New[[sha256.Size]byte, *Token](cachedTokens) // fails only for a size below 1
	if settings := options.Introspection; settings.ClientID != "" {
		i.source = &introspector{Introspection: settings, options: options, endpoint: &endpoint{given: settings.URL, member: "introspection_endpoint", options: options}}
	} else {
		i.source = &jwtVerifier{types: options.Types, keys: newKeyring(options)}
	}
	return i
}

// Succeed lets the keys that an earlier Issuer fetched from the same URL serve while that does not answer. It must precede any use.
func (i *Issuer) Succeed(earlier *Issuer) {
	now, _ := i.source.(*jwtVerifier)
	before, _ := earlier.source.(*jwtVerifier)
	if now != nil && before != nil && i.options.KeysFile+earlier.options.KeysFile == "" && i.options.KeysURL == earlier.options.KeysURL && i.URL() == earlier.URL() {
		now.keys.inherited = cmp.Or(before.keys.set.Load(), before.keys.inherited)
	}
}

// URL identifies the issuer.
func (i *Issuer) URL() string { return i.options.Issuer }

// Probe asks the issuer what the first token would make us ask, and says what it found.
func (i *Issuer) Probe(ctx context.Context) (string, error) { return i.source.probe(ctx) }

// A Request is what a caller showed, and where.
type Request struct {
	// App signed the request. Its tokens must have been issued to one of ClientIDs.
	App       string
	ClientIDs []string
	// Authorization and DPoP are the headers.
	Authorization, DPoP string
	// Method and URL are as the caller addressed the gateway.
	Method, URL string
	// Certificate is the caller's, in DER, or nil.
	Certificate []byte
	// Unsigned says that App is a mere claim.
	Unsigned bool
	// Mint is for an issuer with ProofNonces.
	Mint Mint
}

// Verify checks a token and its binding, and uses up the DPoP proof. An *Error
// is a refusal. Any other error says that the issuer or the ledger failed.
func (i *Issuer) Verify(ctx context.Context, r Request, nonces ledger.Nonces) (*Token, error) {
	scheme, text, err := splitAuthorization(r.Authorization)
	if err != nil {
		return nil, err
	}
	asker := r.App
	if r.Unsigned { // or strangers could use up the connections of the app's signed calls
		asker += " unsigned"
	}
	token, err := i.lookUp(ctx, asker, text, sha256.Sum256([]byte(text)))
	if err != nil {
		return nil, err
	}
	if err := token.checkExpiry(); err != nil {
		return nil, err
	}
	if !slices.Contains(r.ClientIDs, token.client) {
		return nil, invalidToken("the token was not issued to a client of app %s", r.App)
	}
	if !token.clientsOwn && slices.Contains(r.ClientIDs, token.Subject) { // the user would own that client's tasks
		return nil, invalidToken("the token is for a user, but its sub is a client's ID")
	}
	if err := token.checkBinding(scheme, r.Certificate); err != nil {
		return nil, err
	}
	if token.Proof == DPoP {
		if err := useProof(ctx, r, token, &i.options, nonces); err != nil {
			return nil, err
		}
	}
	return token, nil
}

// A Holder is the thumbprints of the DPoP key and the certificate that a caller has proved to have. Either may be empty.
type Holder struct{ Key, Certificate string }

// VerifyUser checks a token that a user got by signing in to one of some clients, and that asker shows. Its errors are as Verify's.
func (i *Issuer) VerifyUser(ctx context.Context, asker, text string, clients []string, holder Holder) (*Token, error) {
	if len(text) > maxToken || !isToken68(text) {
		return nil, invalidToken("this is not one token of at most 16 KiB")
	}
	token, err := i.lookUp(ctx, asker, text, sha256.Sum256([]byte(text)))
	switch {
	case err != nil:
		return nil, err
	case !slices.Contains(clients, token.client):
		return nil, invalidToken("the token was issued to another client")
	case token.clientsOwn:
		return nil, invalidToken("the token stands for no user")
	case token.Actor != "":
		return nil, invalidToken("the token has been delegated once already")
	case token.keyPrint != "" && token.keyPrint != holder.Key, token.certPrint != "" && token.certPrint != holder.Certificate:
		return nil, invalidToken("the token is bound to another key or certificate")
	}
	if err := token.checkExpiry(); err != nil {
		return nil, err
	}
	return token, nil
}

// Recheck returns an *Error if the issuer has withdrawn a token or its key, or
// changed what it grants. Expiry is no withdrawal, though introspection answers
// alike for both: it gives nil, and the caller must keep to Token.Expires.
func (i *Issuer) Recheck(ctx context.Context, token *Token) error {
	if token.checkExpiry() != nil {
		return nil
	}
	current, err := i.lookUp(ctx, theGateway, token.text, token.hash)
	switch {
	case token.checkExpiry() != nil:
		return nil
	case err != nil:
		return err
	case !current.grantsSameAs(token):
		return invalidToken("what the token grants has changed")
	}
	return current.checkExpiry() // which the issuer may have brought forward
}

// lookUp asks the source once for all who show a token at the same time.
func (i *Issuer) lookUp(ctx context.Context, app, text string, hash [sha256.Size]byte) (*Token, error) {
	if token, cached := i.cache.Get(hash); cached && time.Now().Before(token.vouchedUntil) {
		return token, nil
	}
	return await[*Token](ctx, i.lookups.DoChan(string(hash[:]), func() (any, error) {
		claims, until, err := i.source.vouch(context.WithoutCancel(ctx), app, text)
		if err != nil {
			return nil, fmt.Errorf("issuer %s: %w", i.options.Issuer, err)
		}
		token, err := readToken(claims, &i.options)
		if err != nil {
			return nil, err
		}
		token.text, token.hash, token.Digest, token.vouchedUntil = text, hash, Digest(text), until
		i.cache.Add(hash, token)
		return token, nil
	}))
}

// await lets one caller give up on shared work, which goes on for the rest.
func await[T any](ctx context.Context, work <-chan singleflight.Result) (T, error) {
	result, err := retry.Receive(ctx, work)
	value, _ := result.Val.(T)
	return value, cmp.Or(err, result.Err)
}
