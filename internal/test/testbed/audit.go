package testbed

import (
	"errors"
	"slices"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// AuditLog returns the gateway's audit log, with the keys that check it.
func (g *Gateway) AuditLog() audit.Source {
	return audit.Source{Paths: []string{g.Config.Audit.Dir}, Keys: envelope.NewKeyring(g.Partner.BankKeys...)}
}

// Audited waits until at least so many matching calls have been refused or have
// ended, and returns them. It fails the test unless the log verifies and each call's
// signature does, which it then leaves out, as no two are alike.
func (g *Gateway) Audited(t testing.TB, query audit.Query, atLeast int) (records []audit.Record) {
	t.Helper()
	testkit.Eventually(t, "the calls are in the audit log", func() bool {
		records = nil
		report := testkit.Must(g.AuditLog().Search(query, func(r *audit.Record) error {
			if r.Signed != nil || r.Unsigned == nil && r.Status != 0 && r.Result != audit.Refused {
				g.checkProof(t, &r.Call)
			}
			records = append(records, *r)
			records[len(records)-1].Signed = nil
			return nil
		}))
		if err := report.Err(); err != nil {
			t.Fatal(err)
		}
		records = slices.DeleteFunc(records, func(r audit.Record) bool { return r.Ended.IsZero() })
		return len(records) >= atLeast
	})
	return records
}

func (g *Gateway) checkProof(t testing.TB, c *audit.Call) {
	t.Helper()
	proof, err := c.Proof(g.Config.Vault)
	if app := g.Config.Apps[c.App]; err == nil && app != nil {
		var keys []*envelope.PublicKey
		for _, k := range app.SigningKeys {
			keys = append(keys, k.Key)
		}
		err = proof.Verify(keys)
	}
	if err != nil && !errors.Is(err, audit.ErrNoPartnerKey) { // a reload may have brought the key
		t.Errorf("request %s: %v", c.Request, err)
	}
}
