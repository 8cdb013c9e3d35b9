package upstreamctx

import (
	"fmt"
	"testing"
)

// The value is from: printf '%s\n' QIFENG-CONTEXT-KEY-v1 core.bank.example | openssl mac -digest SM3 -macopt hexkey:0100…00 HMAC
func TestAHostsKeyIsAsDocumented(t *testing.T) {
	const want = "3c33d4c3e7a0db58a4f9a62334fa09b4feb4007a6d9460595611a65900c549cf"
	for host, same := range map[string]bool{"core.bank.example": true, "Core.Bank.Example:443": true, "core.bank.example:9000": false} {
		if got := fmt.Sprintf("%x", MasterKey{1}.For(host)); (got == want) != same {
			t.Errorf("%s: got %s", host, got)
		}
	}
}
