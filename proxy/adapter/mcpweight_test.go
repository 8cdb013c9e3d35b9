package adapter

import (
	"crypto/rand"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestLongSubscriptionsCrowdOutTheOldestSessionsThatHaveAny(t *testing.T) {
	a := testkit.Must(New(Config{Gateway: "https://gateway.invalid", AppID: "erp", Signer: testkit.Must(sm2.GenerateKey(rand.Reader)), Keyring: envelope.NewKeyring()}))
	in := func(id int) *translation {
		return &translation{&exchange{Adapter: a, route: noRoute}, &mcp.Legacy{Session: mcp.OlderSession{ID: strconv.Itoa(id)}}}
	}
	in(0).session()
	long := strings.Repeat("a", maxSubscribed/3)
	for id := 1; id <= 4; id++ {
		s := in(id).session()
		s.resources = []string{long}
		in(id).weigh(s)
	}
	var kept []string
	for _, name := range in(0).sessions().Keys() {
		kept = append(kept, name.id)
	}
	if !slices.Equal(kept, []string{"0", "3", "4"}) {
		t.Errorf("these are kept: %q", kept)
	}
}
