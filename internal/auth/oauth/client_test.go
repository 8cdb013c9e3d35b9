package oauth_test

import (
	"maps"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
)

// withoutConsent shows a token of the client "client" that has no consent_exp.
func (w *world) withoutConsent(changes claims) oauth.Request {
	all := claims{"consent_exp": nil}
	maps.Copy(all, changes)
	return w.request(w.mint(all))
}

func TestAClientsOwnTokenNeedsNoConsent(t *testing.T) {
	eachWay(t, func(w *world) {
		for issuer, c := range map[string]struct {
			claims  claims
			subject string
		}{
			"Okta and Hydra":        {claims{"sub": "client"}, "client"},
			"Keycloak, by its jti":  {claims{"sub": "5c0e", "jti": "trrtcc:0f4b"}, "5c0e"},
			"Keycloak, by its name": {claims{"sub": "5c0e", "preferred_username": "service-account-client", "clientHost": "192.0.2.7", "sid": "1"}, "5c0e"},
			"Keycloak, with no sub": {claims{"sub": nil, "jti": "trltcc:0f4b"}, "client"},
			"Auth0":                 {claims{"sub": "client@clients", "gty": "client-credentials"}, "client@clients"},
			"Auth0, by RFC 9068":    {claims{"sub": "client@clients"}, "client@clients"},
			"Entra ID":              {claims{"sub": "9a1d", "oid": "9a1d", "idtyp": "app"}, "9a1d"},
		} {
			if token, err := w.verify(w.withoutConsent(c.claims)); err != nil || token.Subject != c.subject {
				w.Errorf("%s: got %v, %v", issuer, token, err)
			}
		}
	})
}

func TestAUserIsNeverTakenForAClient(t *testing.T) {
	eachWay(t, func(w *world) {
		for _, user := range []claims{
			{"preferred_username": "service-account-client", "jti": "onrtac:0f4b"},
			{"preferred_username": "alice", "clientHost": "192.0.2.7"},
			{"preferred_username": "service-account-other", "clientHost": "192.0.2.7"},
			{"jti": "onrtte:trrtcc:0f4b"},
			{"jti": "trrtcc:0f4b", "act": claims{"sub": "client"}},
			{"sub": "client", "uid": "00u1"},
			{"sub": "other@clients"},
			{"sub": "client@clients", "gty": []string{"refresh_token", "password"}},
			{"sub": "client@clients", "auth_time": in(0)},
			{"idtyp": "user"},
		} {
			w.refuses(w.withoutConsent(user), badToken, "has no consent_exp")
		}
		w.refuses(w.withoutConsent(claims{"sub": nil}), badToken, "has no sub")
		w.refuses(w.withoutConsent(claims{"sub": nil, "jti": "onltac:0f4b", "sid": "1"}), badToken, "has no sub")

		w.refuses(w.request(w.mint(claims{"sub": "client", "uid": "00u1"})), badToken, "sub is a client's ID")
		r := w.request(w.mint(claims{"sub": "batch"}))
		r.ClientIDs = []string{"client", "batch"}
		w.refuses(r, badToken, "sub is a client's ID")
	})
}

func TestAnIssuerWhoseClientsLackSub(t *testing.T) {
	eachWay(t, func(w *world) {
		if token := w.accepts(w.withoutConsent(claims{"sub": nil})); token.Subject != "client" {
			w.Errorf("the subject is %q", token.Subject)
		}
		for name, value := range (claims{"sid": "1", "username": "alice", "amr": []string{"pwd"}, "consent_exp": in(0), "act": claims{"sub": "agent"}}) {
			w.refuses(w.withoutConsent(claims{"sub": nil, name: value}), badToken, "has no sub")
		}
		w.refuses(w.withoutConsent(claims{"sub": "user-1"}), badToken, "has no consent_exp")
		w.refuses(w.request(w.mint(claims{"sub": "client"})), badToken, "sub is a client's ID")
	}, func(o *oauth.Options, _ string) { o.ClientsLackSub = true })
}
