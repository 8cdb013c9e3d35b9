package upstreamctx

import (
	"encoding/hex"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const exampleKey, exampleBody = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f", `{"amount":"100.00"}`

var example = Request{
	Audience: "core.bank.example:9000", Method: "POST", Target: "/http/payments?dry=1", BodyDigest: sm3.Sum([]byte(exampleBody)),
	Header: map[string]string{"idempotency-key": "k1", "content-type": "application/json"}, RequestID: "r1",
	Caller: &identity.Caller{Principal: identity.Principal{App: "erp", Tenant: "t1", Subject: "u1"}, Kind: identity.User, Proof: "dpop"},
}

// The specification's example was made with OpenSSL, by the commands that it shows.
func TestTheSpecificationsExample(t *testing.T) {
	signer := NewSigner(Key(testkit.Must(hex.DecodeString(exampleKey))))
	header := signer.sign(example, "EXAMPLE", time.Unix(1800000000, 0))
	payload := testkit.Must(encoding.DecodeString(strings.Split(header, ".")[1]))
	page := string(testkit.Must(os.ReadFile("../../../docs/operators/upstream-context.md")))
	for _, want := range []string{exampleKey, exampleBody, string(payload), Header + ": " + header + "\n"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %s", want)
		}
	}
}

func BenchmarkSign(b *testing.B) {
	signer := NewSigner(Key{1})
	for b.Loop() {
		signer.Sign(example)
	}
}
