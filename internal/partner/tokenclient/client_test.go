package tokenclient

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// These need escaping in HTTP Basic.
const clientID, secret = "partner:1", "s3cret +%/秘"

// An endpoint is a sample issuer, unless something answers instead.
type endpoint struct {
	*sampleissuer.Issuer
	instead atomic.Pointer[http.HandlerFunc]
	asked   atomic.Int64
}

func start(t *testing.T, changes ...func(*Config)) (*Client, *endpoint) {
	e := new(endpoint)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		e.asked.Add(1)
		if instead := e.instead.Load(); instead != nil {
			(*instead)(w, r)
		} else {
			e.ServeHTTP(w, r)
		}
	}))
	url := "http://" + server.Listener.Addr().String()
	e.Issuer = sampleissuer.New(url, "bank")
	e.AddClient(sampleissuer.Client{ID: clientID, Secret: secret})
	server.Start()
	t.Cleanup(server.Close)
	config := Config{TokenEndpoint: url + sampleissuer.TokenPath, ClientID: clientID, ClientSecret: secret, ClientCredentials: true, TokenExchange: true}
	for _, change := range changes {
		change(&config)
	}
	return testkit.Must(New(config)), e
}

func (e *endpoint) handle(h http.HandlerFunc) { e.instead.Store(&h) }

func (e *endpoint) answer(status int, body string) {
	e.handle(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

// age moves every kept token's times back.
func (c *Client) age(by time.Duration) {
	for _, token := range c.kept {
		token.renew, token.expires = token.renew.Add(-by), token.expires.Add(-by)
	}
}

func TestCallsShareOneTokenForEachHolder(t *testing.T) {
	c, e := start(t)
	e.RequireNonce("n1")
	holders := []string{"", e.AddUser("ann", nil), e.AddUser("bob", nil)}
	var got [30]*Token
	var calls sync.WaitGroup
	for i := range got {
		calls.Go(func() { got[i] = testkit.Must(c.Token(t.Context(), holders[i%3])) })
	}
	calls.Wait()
	for i, token := range got {
		if token != got[i%3] || token.text == got[(i+1)%3].text {
			t.Errorf("call %d got the wrong token", i)
		}
	}
	for _, token := range got { // each fails, and asks again
		c.Drop(token)
		testkit.Must(c.Token(t.Context(), holders[1]))
	}
	if e.Granted() != 4 {
		t.Errorf("%d tokens were granted", e.Granted())
	}
}

func TestRenewalRidesOutAnOutageUntilExpiry(t *testing.T) {
	c, e := start(t)
	expect := func(when string, wantAsked int64, wantErr error) *Token {
		t.Helper()
		token, err := c.Token(t.Context(), "")
		if !errors.Is(err, wantErr) || e.asked.Load() != wantAsked {
			t.Fatalf("%s: got %v after %d requests", when, err, e.asked.Load())
		}
		return token
	}
	first := expect("at first", 1, nil)
	c.age(3 * time.Minute)
	expect("with two minutes left", 1, nil)
	c.age(time.Minute)
	second := expect("in the last minute", 2, nil)

	e.answer(503, "")
	c.age(4 * time.Minute)
	if first.text == second.text || expect("in an outage", 3, nil).text != second.text {
		t.Error("got the wrong token")
	}
	expect("just afterwards", 3, nil)
	c.age(outagePause)
	expect("after a pause", 4, nil)
	c.age(time.Minute)
	expect("once expired", 5, ErrUnavailable)
}

func TestRefusalEndsAValidToken(t *testing.T) {
	c, e := start(t)
	user := e.AddUser("ann", nil)
	testkit.Must(c.Token(t.Context(), user))
	e.Deactivate(user)
	c.age(4 * time.Minute)
	if _, err := c.Token(t.Context(), user); !errors.Is(err, ErrUserRefused) {
		t.Errorf("got %v", err)
	}
	e.answer(503, "")
	if _, err := c.Token(t.Context(), user); !errors.Is(err, ErrUnavailable) {
		t.Errorf("in an outage afterwards: got %v", err)
	}
}

func TestOddAnswersAreRefusedAndNotQuoted(t *testing.T) {
	for _, odd := range []struct {
		status int
		body   string
		want   error
	}{
		{200, `{"access_token":"QUOTED","token_type":"Bearer"}`, ErrRefused},
		{200, `{"access_token":"QUOTED\r\nX: y","token_type":"DPoP"}`, ErrRefused},
		{200, `{"access_token":"QUOTED","token_type":"DPoP","expires_in":0}`, ErrRefused},
		{200, `{"access_token":"QUOTED","token_type":"DPoP","expires_in":"QUOTED"}`, ErrRefused},
		{200, `{"token_type":"DPoP","access_token":"` + strings.Repeat("QUOTED", maxAnswer) + `"}`, ErrRefused},
		{200, `<html>QUOTED`, ErrRefused},
		{307, "", ErrRefused},
		{400, `{"error":"QUOTED","error_description":"QUOTED"}`, ErrRefused},
		{400, `{"error":"invalid_grant","error_description":"QUOTED"}`, ErrUserRefused},
		{401, `{"error":"invalid_client"}`, ErrRefused},
		{429, "QUOTED", ErrUnavailable},
	} {
		c, e := start(t)
		e.answer(odd.status, odd.body)
		if _, err := c.Token(t.Context(), "QUOTED"); !errors.Is(err, odd.want) || strings.Contains(err.Error(), "QUOTED") || e.asked.Load() != 1 {
			t.Errorf("%d %.70s: got %.200v after %d requests", odd.status, odd.body, err, e.asked.Load())
		}
	}

	c, e := start(t)
	e.handle(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, "QUOTED\r\n\r\n")
		_ = conn.Close()
	})
	if _, err := c.Token(t.Context(), ""); !errors.Is(err, ErrUnavailable) || strings.Contains(err.Error(), "QUOTED") {
		t.Errorf("not HTTP: got %v", err)
	}
}

func TestLifetimesAsIssuersWriteThem(t *testing.T) {
	for member, want := range map[string]time.Duration{
		``: time.Minute, `,"expires_in":"600"`: 10 * time.Minute, `,"expires_in":599.9`: 10 * time.Minute, `,"expires_in":1e30`: maxLifetime,
	} {
		c, e := start(t)
		e.answer(200, `{"access_token":"t","token_type":"dpop"`+member+`}`)
		if got := time.Until(testkit.Must(c.Token(t.Context(), "")).expires); (want - got).Abs() > 20*time.Second {
			t.Errorf("%q: got %s", member, got)
		}
	}
}

func TestTheFormOfAnExchange(t *testing.T) {
	c, e := start(t, func(c *Config) { c.Scope, c.Resource = "a b", "https://bank.example" })
	forms := make(chan string, 1)
	e.handle(func(_ http.ResponseWriter, r *http.Request) { forms <- string(testkit.Must(io.ReadAll(r.Body))) })
	_, _ = c.Token(t.Context(), "u&scope=all")
	const want = "grant_type=urn%3Aietf%3Aparams%3Aoauth%3Agrant-type%3Atoken-exchange&resource=https%3A%2F%2Fbank.example&scope=a+b" +
		"&subject_token=u%26scope%3Dall&subject_token_type=urn%3Aietf%3Aparams%3Aoauth%3Atoken-type%3Aaccess_token"
	if got := <-forms; got != want {
		t.Errorf("got %s", got)
	}
}

func TestACallThatLeavesSpoilsNothing(t *testing.T) {
	c, e := start(t)
	ctx, leave := context.WithCancel(t.Context())
	left := make(chan struct{})
	e.handle(func(w http.ResponseWriter, r *http.Request) { leave(); <-left; e.ServeHTTP(w, r) })
	if _, err := c.Token(ctx, ""); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	close(left)
	if _, err := c.Token(t.Context(), ""); err != nil || e.asked.Load() != 1 {
		t.Errorf("got %v after %d requests", err, e.asked.Load())
	}
}

func TestTheFirstToExpireMakesRoom(t *testing.T) {
	c, _ := start(t)
	who := func(i int) (h holder) { copy(h[:], strconv.Itoa(i)); return h }
	for i := range maxKept + 1 {
		c.keep(&Token{holder: who(i), expires: time.Unix(int64(i^7), 0)})
	}
	if len(c.kept) != maxKept || c.lookUp(who(7)) != nil {
		t.Errorf("%d tokens are kept", len(c.kept))
	}
}

func TestConfigsThatCannotWork(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"without a password":     func(c *Config) { c.TokenEndpoint = "https://a:b@issuer.example" },
		"ClientID":               func(c *Config) { c.ClientID = "" },
		"TokenExchange":          func(c *Config) { c.ClientCredentials = false },
		"without a ClientSecret": func(c *Config) { c.ClientSecret = "" },
		"with CertificateBound":  func(c *Config) { c.CertificateBound = true },
		"must be https":          func(c *Config) { c.TokenEndpoint, c.TLS = "http://issuer.example", new(tls.Config) },
	} {
		config := Config{TokenEndpoint: "https://issuer.example", ClientID: clientID, ClientSecret: secret, ClientCredentials: true}
		change(&config)
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
