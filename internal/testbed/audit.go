package testbed

import (
	"slices"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/audit"
	"github.com/qifeng-gateway/qifeng/internal/testkit"
)

// AuditLog returns the gateway's audit log, with the keys that check it.
func (g *Gateway) AuditLog() audit.Source {
	return audit.Source{Paths: []string{g.Config.Audit.Dir}, Keys: envelope.NewKeyring(g.Partner.BankKeys...)}
}

// Audited waits until at least so many matching calls have been refused or have
// ended, and returns them. It fails the test unless the log verifies.
func (g *Gateway) Audited(t testing.TB, query audit.Query, atLeast int) (records []audit.Record) {
	t.Helper()
	testkit.Eventually(t, "the calls are in the audit log", func() bool {
		records = nil
		report := testkit.Must(g.AuditLog().Search(query, func(r *audit.Record) error {
			records = append(records, *r)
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
