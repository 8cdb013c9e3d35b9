package keypub

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/keyset"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/test/teststore"
)

func TestKeysHandOverOnlyForwardsAndOutlastARestart(t *testing.T) {
	names := map[envelope.KeyID]string{}
	newKey := func(name string, notBefore time.Time) Key {
		private := testkit.Must(sm2.GenerateKey(rand.Reader))
		public := testkit.Must(envelope.NewPublicKey(private.Public()))
		names[public.ID()] = name
		return Key{envelope.TrustedKey{Key: public, Validity: envelope.Validity{NotBefore: notBefore}}, private}
	}
	a, b, c, d := newKey("a", time.Time{}), newKey("b", time.Time{}), newKey("c", time.Now()), newKey("d", time.Now().Add(time.Hour))
	keys := func(listed ...Key) Keys {
		return Keys{Authorities: []string{"one.example", "two.example"}, Listed: listed}
	}
	var log testkit.Log
	table := Table{Records: teststore.Open(t), Vault: vault.New(vault.Key{1})}
	p := New(t.Context(), table, keys(a), log.Logger())
	expect := func(next Keys, want string) {
		t.Helper()
		_ = p.Change(t.Context(), func() (Keys, error) { return next, nil })
		var got []string
		for _, h := range testkit.Must(keyset.Parse(p.Text("two.example"))).Handovers {
			got = append(got, names[h.From.ID()]+names[h.To.ID()])
			asSpecified := fmt.Sprintf("BANK-HANDOVER-v1\nauthority:two.example\nfrom:%s\nto:%s\nsigned-at:%d\nexpires:%d\n", h.From.ID(), h.To.ID(), h.SignedAt.UnixMilli(), h.Expires.UnixMilli())
			if !h.From.Verify([]byte(asSpecified), envelope.Signature(h.Signature)) {
				t.Errorf("%s is not signed as the profile says", got[len(got)-1])
			}
		}
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("the handovers are %q, want %q", got, want)
		}
	}
	expect(keys(b, a), "ab") // without dates, the one that came later follows
	expect(keys(a, b), "ab")
	expect(keys(c, b), "ab bc")
	p = New(t.Context(), table, keys(c), log.Logger())
	expect(keys(c), "ab bc")
	leaked := keys(c)
	leaked.Withdrawn = []*envelope.PublicKey{b.Key}
	if expect(leaked, "bc"); log.String() != "" {
		t.Error(&log)
	}
	if expect(keys(d), "bc"); !strings.Contains(log.String(), "no key has handed over") {
		t.Error("a key that nothing leads to gets no warning")
	}
}
