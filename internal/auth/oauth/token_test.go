package oauth_test

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/dev/sampleissuer"
)

func TestATokenGivesItsClaims(t *testing.T) {
	eachWay(t, func(w *world) {
		consent := in(time.Minute)
		text := w.mint(claims{
			"jti": "id-1", "aud": []string{"elsewhere", audience}, "consent_exp": consent, "act": claims{"sub": "agent"},
			"tenant": "华东", "channel": "web", "user_type": "corporate", "branch": "001", "data_scope": "own", "acr": "mfa",
			"roles": "company admin", "scope": "write  read", "accounts": []string{"2", "1", "2"},
		})
		got, want := w.accepts(w.request(text)), oauth.Grant{
			Subject: "user-1", Actor: "agent", Tenant: "华东", Channel: "web", UserType: "corporate", Branch: "001", DataScope: "own", AuthStrength: "mfa",
			Roles: []string{"company admin"}, Scopes: []string{"read", "write"}, Accounts: []string{"1", "2"},
		}
		if !reflect.DeepEqual(got.Grant, want) || got.ID != "id-1" || got.Proof != "dpop" || got.Expires.Unix() != consent || got.Digest != oauth.Digest(text) {
			w.Errorf("got %+v, %s, %s, %v", got.Grant, got.ID, got.Proof, got.Expires)
		}
		if printed := fmt.Sprintf("%+v", got); strings.Contains(printed, text) {
			w.Errorf("printing a token gives it away: %s", printed)
		}
	})
}

func TestClaimsMayHaveOtherNames(t *testing.T) {
	w := newWorld(t, byKeys, func(o *oauth.Options, _ string) {
		o.Claims.Client, o.Claims.Roles, o.Claims.Tenant = "azp", "realm.access.roles", "https://bank.example/tenant"
	})
	got := w.accepts(w.request(w.mint(claims{
		"client_id": nil, "azp": "client", "roles": "ignored", "realm": claims{"access": claims{"roles": []string{"maker"}}}, "https://bank.example/tenant": "acme",
	})))
	if want := (oauth.Grant{Subject: "user-1", Tenant: "acme", Roles: []string{"maker"}}); !reflect.DeepEqual(got.Grant, want) {
		t.Errorf("got %+v", got.Grant)
	}
}

func TestBadClaimsAreRefused(t *testing.T) {
	eachWay(t, func(w *world) {
		for _, c := range []struct {
			why     string
			changes claims
		}{
			{"iss is not", claims{"iss": issuerURL + "/"}},
			{"aud does not include", claims{"aud": []string{audience + "/x"}}},
			{"aud does not include", claims{"aud": nil}},
			{"has no exp", claims{"exp": nil}},
			{"exp must be a number of seconds", claims{"exp": time.Now().UnixMilli()}},
			{"consent has expired", claims{"consent_exp": in(-time.Second)}},
			{"consent has expired", claims{"consent_exp": 0}},
			{"consent_exp must be a number", claims{"consent_exp": "2099-01-01"}},
			{"has no consent_exp", claims{"consent_exp": nil}},
			{"has no sub", claims{"sub": ""}},
			{"has no sub", claims{"sub": nil, "SUB": "user-1"}},
			{"sub must be text", claims{"sub": "user\r\nBank-Subject: x"}},
			{"sub must be text", claims{"sub": "user\xff"}},
			{"branch must be text", claims{"branch": 1}},
			{"accounts must be a list", claims{"accounts": []any{"1", 2}}},
			{"accounts must be a list", claims{"accounts": []string{""}}},
			{"has no client_id", claims{"client_id": nil}},
			{"not issued to a client of app partner", claims{"client_id": "stranger"}},
			{"more than one hop", claims{"act": claims{"sub": "a", "act": claims{"sub": "b"}}}},
			{"more than one hop", claims{"act": claims{"sub": "a", "act": claims{}}}},
			{"act has no sub", claims{"act": claims{}}},
			{"act must be an object", claims{"act": []claims{{"sub": "a"}, {"sub": "b"}}}},
			{"bare bearer", claims{"cnf": nil}},
			{"bare bearer", claims{"cnf": claims{"kid": "1", "jkt": ""}}},
		} {
			w.refuses(w.request(w.mint(c.changes)), badToken, c.why)
		}
	})
}

// The sample issuer calls such tokens inactive, so introspection never shows their claims.
func TestAJWTIsRefusedOutsideItsTime(t *testing.T) {
	w := newWorld(t, byKeys)
	w.accepts(w.request(w.mint(claims{"nbf": in(20 * time.Second), "iat": in(20 * time.Second)}))) // the issuer's clock may be ahead
	w.refuses(w.request(w.mint(claims{"exp": in(0)})), badToken, "the token has expired")
	w.refuses(w.request(w.mint(claims{"nbf": in(2 * time.Minute)})), badToken, "not valid yet")
	w.refuses(w.request(w.mint(claims{"iat": in(2 * time.Minute)})), badToken, "not valid yet")
}

func TestConsentIsNotNeededWithoutAUserOrWhenWaived(t *testing.T) {
	t.Run("the client's own token", func(t *testing.T) {
		w := newWorld(t, byKeys)
		w.accepts(w.request(w.mint(claims{"sub": "client", "consent_exp": nil})))
	})
	t.Run("waived", func(t *testing.T) {
		w := newWorld(t, byKeys, func(o *oauth.Options, _ string) { o.ConsentOptional = true })
		w.accepts(w.request(w.mint(claims{"consent_exp": nil})))
		w.refuses(w.request(w.mint(claims{"consent_exp": in(-time.Second)})), badToken, "consent has expired")
	})
}

func TestTheAuthorizationHeader(t *testing.T) {
	w := newWorld(t, byIntrospection)
	token := w.mint(nil)
	r := w.request(token)
	for header, why := range map[string]string{
		"": "scheme DPoP or Bearer", token: "scheme DPoP or Bearer", "Basic " + token: "scheme DPoP or Bearer",
		"DPoP": "one token", "DPoP ==": "one token", "DPoP " + token + ", DPoP " + token: "one token", "DPoP a&token=" + token: "one token",
		"DPoP " + strings.Repeat("a", 16<<10+1): "over 16 KiB",
	} {
		r.Authorization = header
		w.refuses(r, badToken, why)
	}
	if w.asked.Load() != 0 {
		t.Error("the issuer was asked about a malformed header")
	}
	r.Authorization = "dpop  " + token
	w.accepts(r)
}

func TestATokenBoundToACertificate(t *testing.T) {
	eachWay(t, func(w *world) {
		ours, theirs := []byte("one certificate"), []byte("another")
		shown := func(scheme, token string, certificate []byte) oauth.Request {
			r := w.request(token)
			r.Authorization, r.Certificate = scheme+" "+token, certificate
			return r
		}
		token := w.mint(claims{"cnf": sampleissuer.BoundTo(ours)})
		if proof := w.accepts(shown("Bearer", token, ours)).Proof; proof != "mtls" {
			w.Errorf("the proof is %q", proof)
		}
		w.refuses(shown("Bearer", token, theirs), badToken, "another client certificate")
		w.refuses(shown("Bearer", token, nil), badToken, "the connection has none")
		w.refuses(shown("DPoP", token, ours), badToken, "must be Bearer")
		w.refuses(shown("Bearer", w.mint(claims{"cnf": sampleissuer.BoundTo(nil)}), nil), badToken, "the connection has none")
		w.refuses(shown("Bearer", w.mint(claims{"cnf": nil}), ours), badToken, "bare bearer")

		both := sampleissuer.BoundTo(ours)
		both["jkt"] = w.holder.Confirmation()["jkt"]
		token = w.mint(claims{"cnf": both})
		w.accepts(shown("DPoP", token, ours))
		w.refuses(shown("DPoP", token, theirs), badToken, "another client certificate")
		w.refuses(shown("Bearer", token, ours), badToken, "must be DPoP")
	})
}

func TestACachedTokenIsStillCheckedForEachRequest(t *testing.T) {
	eachWay(t, func(w *world) {
		text := w.mint(claims{"exp": in(4 * time.Second)})
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() {
				if _, err := w.verify(w.request(text)); err != nil {
					w.Error(err)
				}
			})
		}
		callers.Wait()
		token := w.accepts(w.request(text))
		if again := w.accepts(w.request(text)); again != token || w.asked.Load() != 1 {
			w.Errorf("the token was verified again; the issuer was asked %d times", w.asked.Load())
		}

		r := w.request(text)
		r.ClientIDs = nil
		w.refuses(r, badToken, "not issued to a client")
		time.Sleep(time.Until(token.Expires))
		w.refuses(w.request(text), badToken, "has expired")
	})
}
