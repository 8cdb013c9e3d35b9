package catchup

import (
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestUnsignedCallHasItsKeyPutBackAndLacksNoNonce(t *testing.T) {
	s, digest := newSite(t), envelope.Digest{1}
	s.run(nil)
	restore := s.backUp()
	s.run(func(l *audit.Log) {
		c := audit.Call{App: "erp", Request: digest.String(), Unsigned: &audit.Unsigned{Proof: "api_key"}}
		c.KeepKey(s.Vault, "key erp 1")
		l.Conclude(testkit.Must(l.Intend(c)), "", audit.Outcome{Status: 200})
	})
	s.use(restore())
	s.run(nil)
	if key, _ := s.has(1); !key || s.Seen(digest) {
		t.Errorf("its key is back: %v; it is taken for one whose nonce was lost: %v", key, s.Seen(digest))
	}
}
