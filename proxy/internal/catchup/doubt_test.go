package catchup

import (
	"fmt"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/totals"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestAnIntentThatReachedTheDiskAheadOfItsNonce(t *testing.T) {
	type call struct{ stored, keyed, charged, concluded bool }
	for name, c := range map[string]struct {
		calls []call
		log   string
	}{
		"is no loss":                      {[]call{{stored: true, concluded: true}, {}, {}}, ""},
		"nor is one before a stored one":  {[]call{{}, {stored: true}}, ""},
		"is one if it has an outcome":     {[]call{{concluded: true}, {}}, "ALERT"},
		"or a charge":                     {[]call{{charged: true}}, "ALERT"},
		"or a key":                        {[]call{{keyed: true}}, "keys=1"},
		"does not hide an earlier call's": {[]call{{concluded: true}, {stored: true}}, "ALERT"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.run(nil)
			restore := s.backUp()
			s.run(func(l *audit.Log) {
				for n, made := range c.calls {
					base := fmt.Appendf(nil, "BANK-REQUEST-v1\napp-id:erp\ntimestamp:%d\nnonce:%x\n", time.Now().Unix(), [16]byte{byte(n)})
					entry := audit.Call{App: "erp", Request: envelope.Digest(sm3.Sum(base)).String()}
					if entry.Signed = audit.Keep(s.Vault, entry.Request, base, envelope.Signature{}); made.keyed {
						entry.KeepKey(s.Vault, fmt.Sprint("key erp ", n))
					}
					if intent := testkit.Must(l.Intend(entry)); made.concluded {
						l.Conclude(intent, "", audit.Outcome{Status: 200})
					} else if made.charged {
						s.succeed(l.Charge(totals.Move{Format: 1, Record: totals.Prefix + time.Now().Format(time.DateOnly) + " erp"})())
					}
				}
			})
			s.cutStop()
			s.use(restore())
			for n, made := range c.calls {
				if made.stored {
					s.succeed(s.Store.UseNonce(t.Context(), "erp", [16]byte{byte(n)}, time.Now().Unix()))
				}
			}
			s.run(nil)
			s.says(c.log)
			for n := range c.calls {
				if _, nonce := s.has(byte(n)); !nonce {
					t.Errorf("call %d could be replayed", n)
				}
			}
		})
	}
}
