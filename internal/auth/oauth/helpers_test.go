package oauth_test

import (
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/test/teststore"
	"github.com/qifeng-gateway/qifeng/ledger"
)

const (
	issuerURL = "https://issuer.example"
	audience  = "https://bank.example"
	target    = "https://bank.example/mcp"

	badToken = "invalid_token"
	badProof = "invalid_dpop_proof"
)

type claims = sampleissuer.Claims

// A world is a sample issuer on loopback, a holder of its tokens, and their verifier.
type world struct {
	*testing.T
	sample *sampleissuer.Issuer
	holder *sampleissuer.Holder
	issuer *oauth.Issuer
	nonces ledger.Nonces

	asked   atomic.Int64
	instead atomic.Pointer[http.HandlerFunc]
}

// An option may use the URL at which the sample issuer is served.
type option func(o *oauth.Options, url string)

func byKeys(o *oauth.Options, url string) { o.KeysURL = url + sampleissuer.KeysPath }

const gatewayID, gatewaySecret = "gate:way", "s&cr=t +%密"

func byIntrospection(o *oauth.Options, url string) {
	o.Introspection = settings.Introspection{URL: url + sampleissuer.IntrospectionPath, ClientID: gatewayID, ClientSecret: gatewaySecret, Cache: time.Hour}
}

func uncached(o *oauth.Options, _ string) { o.Introspection.Cache = 0 }

func newWorld(t *testing.T, options ...option) *world {
	t.Parallel()
	w := &world{T: t, sample: sampleissuer.New(issuerURL, audience), holder: sampleissuer.NewHolder(), nonces: teststore.Open(t)}
	w.sample.AddClient(sampleissuer.Client{ID: gatewayID, Secret: gatewaySecret})
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.asked.Add(1)
		if instead := w.instead.Load(); instead != nil {
			(*instead)(rw, r)
		} else {
			w.sample.ServeHTTP(rw, r)
		}
	}))
	t.Cleanup(server.Close)
	w.trust(server.URL, options...)
	return w
}

func (w *world) trust(url string, options ...option) {
	o := settings.DefaultIssuer
	o.Issuer, o.Audience, o.Timeout = issuerURL, audience, 20*time.Second
	for _, apply := range options {
		apply(&o, url)
	}
	w.issuer = oauth.NewIssuer(o)
}

func eachWay(t *testing.T, test func(*world), options ...option) {
	for name, way := range map[string]option{"jwks": byKeys, "introspection": byIntrospection} {
		t.Run(name, func(t *testing.T) { test(newWorld(t, append([]option{way}, options...)...)) })
	}
}

func (w *world) serve(handler http.HandlerFunc) { w.instead.Store(&handler) }

func (w *world) answer(status int, body string) {
	w.serve(func(rw http.ResponseWriter, _ *http.Request) {
		rw.WriteHeader(status)
		_, _ = rw.Write([]byte(body))
	})
}

func in(d time.Duration) int64 { return time.Now().Add(d).Unix() }

// claims are those of a user's token that is bound to the holder, with changes.
func (w *world) claims(changes claims) claims {
	all := claims{
		"iss": issuerURL, "aud": audience, "exp": in(time.Hour), "consent_exp": in(2 * time.Hour),
		"sub": "user-1", "client_id": "client", "cnf": w.holder.Confirmation(),
	}
	maps.Copy(all, changes)
	return all
}

func (w *world) mint(changes claims) string { return w.sample.Mint(w.claims(changes)) }

func (w *world) request(token string) oauth.Request {
	return oauth.Request{
		App: "partner", ClientIDs: []string{"other", "client"}, Method: "POST", URL: target,
		Authorization: "DPoP " + token, DPoP: w.holder.Proof("POST", target, token, nil),
	}
}

func (w *world) verify(r oauth.Request) (*oauth.Token, error) {
	return w.issuer.Verify(w.Context(), r, w.nonces)
}

func (w *world) accepts(r oauth.Request) *oauth.Token {
	w.Helper()
	token, err := w.verify(r)
	if err != nil {
		w.Fatal(err)
	}
	return token
}

func (w *world) refuses(r oauth.Request, code, why string) {
	w.Helper()
	token, err := w.verify(r)
	if token != nil {
		w.Errorf("accepted, though %s", why)
	}
	w.isRefusal(err, code, why)
}

func (w *world) isRefusal(err error, code, why string) {
	w.Helper()
	if refusal, ok := errors.AsType[*oauth.Error](err); !ok || refusal.Code != code || !strings.Contains(refusal.Description, why) {
		w.Errorf("got %v, want %s: %s", err, code, why)
	}
}

func (w *world) cannotTell(r oauth.Request, why string) {
	w.Helper()
	_, err := w.verify(r)
	w.isFailure(err, why)
}

func (w *world) isFailure(err error, why string) {
	w.Helper()
	if _, refused := errors.AsType[*oauth.Error](err); err == nil || refused || !strings.Contains(err.Error(), why) {
		w.Errorf("got %v, want a failure that is no refusal: %s", err, why)
	}
}
