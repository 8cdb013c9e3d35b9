package idempotency

import (
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

// The digests are OpenSSL's. Were they to change, upstreams would run retries again.
func TestWhatAnUpstreamSeesNeverChanges(t *testing.T) {
	caller := identity.Principal{App: "erp", Tenant: "t1", Subject: "u1"}
	if got := UpstreamKey(caller, "order-1"); got != "54b7224a-39d5-4079-b3a6-3f115b65ba0e" {
		t.Errorf("the key is %s", got)
	}
	if got := MessageSuffix(caller); got != "-4a40b672296eeece93a6b31c" {
		t.Errorf("the suffix is %s", got)
	}
	if got := UpstreamKey(caller, `"order-1"`); len(got) != 38 || got[0] != '"' || got[37] != '"' {
		t.Errorf("a quoted key became %s", got)
	}
	for _, other := range []identity.Principal{{App: "crm", Tenant: "t1", Subject: "u1"}, {App: "erp", Subject: "t1u1"}, {App: "erp", Tenant: "t1", Subject: "u2"}} {
		if UpstreamKey(other, "order-1") == UpstreamKey(caller, "order-1") || MessageSuffix(other) == MessageSuffix(caller) {
			t.Errorf("%+v is taken for the same caller", other)
		}
	}
}
