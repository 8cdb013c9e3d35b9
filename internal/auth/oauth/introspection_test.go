package oauth_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
)

func (w *world) saysActive(changes claims) {
	answer := w.claims(changes)
	answer["active"] = true
	w.answer(200, asJSON(answer))
}

func TestAnOpaqueToken(t *testing.T) {
	w := newWorld(t, byIntrospection, uncached)
	const opaque = "a+b/c=="
	w.serve(func(rw http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(rw, asJSON(w.claims(claims{"active": r.PostFormValue("token") == opaque, "iss": nil, "token_type": "DPoP"})))
	})
	w.accepts(w.request(opaque))
	w.refuses(w.request("another"), badToken, "not active")
	for _, kind := range []any{"refresh_token", "Refresh", claims{}} {
		w.saysActive(claims{"token_type": kind})
		w.refuses(w.request(opaque), badToken, "not an access token")
	}
	w.saysActive(claims{"exp": in(-time.Second)})
	w.refuses(w.request(opaque), badToken, "has expired")
}

func TestADeactivatedTokenIsRefusedOnceTheCacheLapses(t *testing.T) {
	const cache = 100 * time.Millisecond
	w := newWorld(t, byIntrospection, func(o *oauth.Options, _ string) { o.Introspection.Cache = cache })
	text := w.mint(nil)
	token := w.accepts(w.request(text))
	time.Sleep(cache)
	if err := w.issuer.Recheck(t.Context(), token); err != nil {
		t.Error(err)
	}
	w.sample.Deactivate(text)
	time.Sleep(cache)
	w.isRefusal(w.issuer.Recheck(t.Context(), token), badToken, "not active")
	w.refuses(w.request(text), badToken, "not active")
}

func TestRecheckSeesAChangedGrant(t *testing.T) {
	w := newWorld(t, byIntrospection, uncached)
	w.saysActive(claims{"accounts": []string{"1", "2"}})
	token := w.accepts(w.request("opaque"))
	w.saysActive(claims{"accounts": []string{"2", "1"}, "exp": in(2 * time.Hour)})
	if err := w.issuer.Recheck(t.Context(), token); err != nil {
		t.Error(err)
	}
	w.saysActive(claims{"accounts": []string{"1"}})
	w.isRefusal(w.issuer.Recheck(t.Context(), token), badToken, "has changed")
	w.saysActive(claims{"accounts": []string{"1", "2"}, "consent_exp": in(-time.Second)})
	w.isRefusal(w.issuer.Recheck(t.Context(), token), badToken, "consent has expired")
	w.answer(502, "")
	w.isFailure(w.issuer.Recheck(t.Context(), token), "status 502")
}

func TestExpiryIsNoWithdrawal(t *testing.T) {
	w := newWorld(t, byIntrospection, uncached)
	token := w.accepts(w.request(w.mint(claims{"exp": in(3 * time.Second)})))
	w.serve(func(rw http.ResponseWriter, r *http.Request) {
		time.Sleep(time.Until(token.Expires))
		w.sample.ServeHTTP(rw, r)
	})
	for _, when := range []string{"while the issuer is asked", "before"} {
		if err := w.issuer.Recheck(t.Context(), token); err != nil {
			t.Errorf("expiring %s: %v", when, err)
		}
	}
}

func TestAnOddAnswerIsAFailureThatQuotesNothing(t *testing.T) {
	w := newWorld(t, byIntrospection)
	const opaque = "the-token"
	for _, c := range []struct {
		status    int
		body, why string
	}{
		{401, opaque, "status 401"},
		{200, opaque, "not a JSON object"},
		{200, `null`, "not a JSON object"},
		{200, `{"active":"true"}`, "not a JSON object"},
		{200, `{"active":false,"active":true}`, "not a JSON object"},
		{200, `{"active":true}` + strings.Repeat(" ", 1<<20), "over 1 MiB"},
	} {
		w.answer(c.status, c.body)
		_, err := w.verify(w.request(opaque))
		if w.isFailure(err, c.why); err != nil && strings.Contains(err.Error(), opaque) {
			t.Errorf("the error quotes the token: %v", err)
		}
	}
}

func TestNoRedirectIsFollowed(t *testing.T) {
	eachWay(t, func(w *world) {
		w.serve(func(rw http.ResponseWriter, r *http.Request) {
			http.Redirect(rw, r, "/moved", http.StatusTemporaryRedirect)
		})
		if w.cannotTell(w.request(w.mint(nil)), "status 307"); w.asked.Load() != 1 {
			w.Errorf("the issuer was asked %d times", w.asked.Load())
		}
	})
}

func TestASilentIssuerIsGivenUpOn(t *testing.T) {
	eachWay(t, func(w *world) {
		w.serve(func(http.ResponseWriter, *http.Request) { <-w.Context().Done() })
		w.cannotTell(w.request(w.mint(nil)), "no answer in 200ms")
	}, func(o *oauth.Options, _ string) { o.Timeout = 200 * time.Millisecond })
}

func TestOneCallerGivingUpDoesNotFailTheRest(t *testing.T) {
	eachWay(t, func(w *world) {
		impatient, giveUp := context.WithCancel(w.Context())
		release := make(chan struct{})
		w.serve(func(rw http.ResponseWriter, r *http.Request) {
			giveUp()
			<-release
			w.sample.ServeHTTP(rw, r)
		})
		token := w.mint(nil)
		if _, err := w.issuer.Verify(impatient, w.request(token), w.nonces); !errors.Is(err, context.Canceled) {
			w.Errorf("got %v", err)
		}
		close(release)
		if w.accepts(w.request(token)); w.asked.Load() != 1 {
			w.Errorf("the issuer was asked %d times", w.asked.Load())
		}
	})
}

func TestIntrospectionOverMutualTLS(t *testing.T) {
	w := newWorld(t)
	server := httptest.NewUnstartedServer(w.sample)
	server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
	server.StartTLS()
	defer server.Close()
	w.sample.AddClient(sampleissuer.Client{ID: gatewayID, Certificate: server.Certificate()})
	over := func(config *tls.Config) oauth.Request {
		w.trust(server.URL, byIntrospection, func(o *oauth.Options, _ string) { o.TLS, o.Introspection.ClientSecret = config, "" })
		return w.request(w.mint(nil))
	}
	roots := server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	w.accepts(over(&tls.Config{RootCAs: roots, Certificates: server.TLS.Certificates}))
	w.cannotTell(over(&tls.Config{RootCAs: roots}), "status 401")
	w.cannotTell(over(nil), "certificate")
}

func TestOneAppsBadTokensDoNotHoldUpAnother(t *testing.T) {
	w := newWorld(t, byIntrospection, uncached, func(o *oauth.Options, _ string) { o.Timeout = time.Minute })
	const connections = 64
	stuck, release := make(chan struct{}, 2*connections), make(chan struct{})
	w.serve(func(rw http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.PostFormValue("token"), "bad") {
			stuck <- struct{}{}
			<-release
		}
		w.sample.ServeHTTP(rw, r)
	})
	var flood sync.WaitGroup
	defer flood.Wait()
	defer close(release)
	for n := range 2 * connections {
		request := w.request(fmt.Sprint("bad", n))
		request.App = "flooder"
		flood.Go(func() { w.refuses(request, badToken, "not active") })
	}
	for range connections {
		<-stuck
	}
	if err := w.issuer.Recheck(t.Context(), w.accepts(w.request(w.mint(nil)))); err != nil || len(stuck) > 0 {
		t.Errorf("the recheck gave %v, and the flood got %d connections too many", err, len(stuck))
	}
}
