package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestOneContextKeyServesOnlyOneHost(t *testing.T) {
	master, single := "master_key: "+devsetup.MasterKeyFile, "key: "+devsetup.ContextKeyFile
	const refusal = "upstream_context.key: would let each of 127.0.0.1:9000, 127.0.0.1:9001 forge"
	for _, c := range []struct {
		edits   []string
		refused bool
	}{
		{[]string{"dev: true", "", master, single, ":9000/http/", ":9001/http/"}, true},
		{[]string{"dev: true", "", master, single}, false},
		{[]string{"dev: true", "", ":9000/http/", ":9001/http/"}, false},
		{[]string{master, single, ":9000/http/", ":9001/http/"}, false},
	} {
		path, _ := edited(t, devsetup.GatewayFile, strings.NewReplacer(c.edits...).Replace)
		if _, err := live.Load(path); strings.Contains(fmt.Sprint(err), refusal) != c.refused || !c.refused && strings.Contains(fmt.Sprint(err), "upstream_context") {
			t.Errorf("%q: got %v", c.edits, err)
		}
	}

	path, _ := edited(t, devsetup.GatewayFile, strings.NewReplacer(master, single).Replace)
	given := testkit.Must(keyfile.Secret[upstreamctx.Key](strings.TrimSuffix(path, devsetup.GatewayFile) + devsetup.ContextKeyFile))
	if testkit.Must(live.Load(path)).Voucher("127.0.0.1:9000") != *given {
		t.Error("an upstream that has the very file would refuse the gateway")
	}
	expectMistakes(t, devsetup.GatewayFile, func(path string) error { _, err := live.Load(path); return err }, []mistake{
		{master, master + "\n  " + single, "upstream_context.key: is not used with master_key"},
	})
}
