package tokens

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/config"
)

func TestAnExchangeOnlyNarrows(t *testing.T) {
	random, issued := rand.New(rand.NewPCG(3, 4)), 0
	some := func(chance float64) []string {
		return slices.DeleteFunc([]string{"a", "b", "c"}, func(string) bool { return random.Float64() > chance })
	}
	end := func() time.Time { return time.Now().Add(time.Duration(random.IntN(10)*2-1) * time.Minute) }
	for range 5000 {
		user := &oauth.Token{Expires: end(), Grant: oauth.Grant{Subject: "alice", Scopes: some(.7), Accounts: some(.7)}}
		consent := &Consent{ID: "c", Grant: Grant{Terms: Terms{Scopes: some(.7), Accounts: some(.7), Ends: end()}}}
		client, s := &config.TokenClient{ID: "partner", Scopes: some(.7)}, &config.Tokens{Audience: "a", Lifetime: 10 * time.Minute}
		w := wish{audiences: some(.1), scopes: some(.2), accounts: some(.2)}
		if random.IntN(10) == 0 {
			consent.Withdrawn = time.Now()
		}
		r, err := exchange(user, consent, client, w, s)

		allowed := consent.Withdrawn.IsZero() && time.Until(consent.Ends) > 0 && time.Until(user.Expires) > 0
		var scopes, accounts []string
		for _, name := range []string{"a", "b", "c"} {
			has := func(list []string) bool { return slices.Contains(list, name) }
			scope, account := has(user.Scopes) && has(consent.Scopes) && has(client.Scopes), has(user.Accounts) && has(consent.Accounts)
			allowed = allowed && (scope || !has(w.scopes)) && (account || !has(w.accounts)) && (name == s.Audience || !has(w.audiences))
			if scope && (has(w.scopes) || len(w.scopes) == 0) {
				scopes = append(scopes, name)
			}
			if account && (has(w.accounts) || len(w.accounts) == 0) {
				accounts = append(accounts, name)
			}
		}
		if allowed = allowed && scopes != nil; allowed != (err == nil) || allowed && (r.Scope != strings.Join(scopes, " ") || !slices.Equal(r.Accounts, accounts) || r.Actor.Subject != "partner" ||
			r.Expires > min(user.Expires.Unix(), consent.Ends.Unix(), time.Now().Add(s.Lifetime).Unix())) {
			t.Fatalf("%+v, %+v, %+v and %+v give %+v, %v", user.Grant, consent, client, w, r, err)
		} else if allowed {
			issued++
		}
	}
	if issued < 500 {
		t.Errorf("only %d were issued", issued)
	}
}
