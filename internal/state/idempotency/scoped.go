package idempotency

import (
	"fmt"
	"strings"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

// Upstreams remember what these return, so it must never change. That is why no key of the gateway's goes into it.

// UpstreamKey is what an upstream sees in place of a caller's key. It has the
// form of a random UUID, which some servers ask for, and keeps a structured field's quotes.
func UpstreamKey(caller identity.Principal, key string) string {
	sum := digest("qifeng idempotency key", caller, key)
	sum[6], sum[8] = sum[6]&0x0f|0x40, sum[8]&0x3f|0x80
	uuid := fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
	if strings.HasPrefix(key, `"`) {
		return `"` + uuid + `"`
	}
	return uuid
}

// MessageSuffix is what an upstream sees after each of a caller's message IDs, whose start some agents act on, and made-up contexts.
// It is taken off again, so nothing need be stored. With a UUID it fits in 64 characters.
func MessageSuffix(caller identity.Principal) string {
	sum := digest("qifeng message id", caller, "")
	return fmt.Sprintf("-%x", sum[:12])
}

func digest(purpose string, caller identity.Principal, value string) [sm3.Size]byte {
	var text []byte
	for _, part := range []string{purpose, caller.App, caller.Tenant, caller.Subject, value} {
		text = fmt.Appendf(text, "%d:%s", len(part), part)
	}
	if caller.Unsigned {
		text = append(text, "unsigned"...)
	}
	return sm3.Sum(text)
}
