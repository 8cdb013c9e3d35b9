package live_test

import (
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/dev/devca"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const (
	mcpRoute = "  - path: /mcp\n"
	server   = "authzen: {url: 'https://127.0.0.1:1', tls: {ca: ca.pem}}"
)

func setUp(t *testing.T, policy string) testbed.Folder {
	f := testbed.Folder{T: t, Dir: t.TempDir()}
	if err := errors.Join(devsetup.Write(f.Dir, devsetup.Options{Upstream: "http://127.0.0.1:9000", Listen: "127.0.0.1:8443", AdapterListen: "127.0.0.1:8444"}),
		devca.New("bank").Write(f.Path("ca"))); err != nil {
		t.Fatal(err)
	}
	f.Write("tools.yaml", "catalogue: [{tools: [pay], class: {level: A2, impact: L1}}]\n")
	f.Edit(devsetup.GatewayFile, mcpRoute, mcpRoute+"    catalogue: {tools: tools.yaml}\n    guard: {rules: [{detect: [mobile], action: mask}]}\n")
	if policy != "" {
		f.Edit(devsetup.GatewayFile, "cedar: policy.cedar", policy)
	}
	return f
}

func TestAReloadRebuildsOnlyWhatChanged(t *testing.T) {
	for _, c := range []struct{ policy, file, old, changed, rebuilt string }{
		{"", devsetup.GatewayFile, mcpRoute, mcpRoute + "    concurrency: 7\n", ""},
		{"", "tools.yaml", "catalogue:", "# a comment\ncatalogue:", ""},
		{"", "tools.yaml", "L1", "L3", "catalogue"},
		{"", devsetup.GatewayFile, "[mobile]", "[card]", "guard"},
		{"", "policy.cedar", "permit (", "forbid (", "policy"},
		{server, devsetup.GatewayFile, mcpRoute, mcpRoute + "    concurrency: 7\n", ""},
		{server, devsetup.GatewayFile, ":1'", ":2'", "policy"},
		{server, devsetup.GatewayFile, "ca: ca.pem", "server_name: pdp", "policy"},
		{server, "ca.pem", "-----BEGIN", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: devca.New("other").Certificate.Raw})) + "-----BEGIN", "policy"},
	} {
		f := setUp(t, c.policy)
		before := testkit.Must(live.Load(f.Path(devsetup.GatewayFile)))
		f.Edit(c.file, c.old, c.changed)
		after := testkit.Must(before.Reload())
		for part, kept := range map[string]bool{
			"vault": before.Vault == after.Vault, "policy": before.PDP == after.PDP, "guard": before.Content["/mcp"].Guard == after.Content["/mcp"].Guard,
			"catalogue": before.Content["/mcp"].Catalogue.Classes == after.Content["/mcp"].Catalogue.Classes,
		} {
			if kept == (part == c.rebuilt) {
				t.Errorf("with %.40q in %s, the %s is kept: %t", c.changed, c.file, part, kept)
			}
		}
	}
}

func TestProblemsOfTheFileAndOfItsPartsAreReportedTogether(t *testing.T) {
	f := setUp(t, "")
	running := testkit.Must(live.Load(f.Path(devsetup.GatewayFile)))
	f.Edit(devsetup.GatewayFile, "[mobile]", "[phone]")
	f.Edit(devsetup.GatewayFile, mcpRoute, mcpRoute+"    concurrency: 0\n")
	f.Edit("policy.cedar", "permit (", "allow (")
	_, atStart := live.Load(f.Path(devsetup.GatewayFile))
	_, atReload := running.Reload()
	for _, key := range []string{`routes\[0\].concurrency`, `routes\[0\].guard.rules\[0\].detect\[0\]`, "policy.cedar"} {
		if want := regexp.MustCompile(`gateway.yaml:\d\d+: ` + key + ": "); !want.MatchString(fmt.Sprint(atStart)) || !want.MatchString(fmt.Sprint(atReload)) {
			t.Errorf("%s is not in both:\n%v\n%v", key, atStart, atReload)
		}
	}
}

func TestAnIssuersKeyFileIsRead(t *testing.T) {
	f := setUp(t, "")
	f.Edit(devsetup.GatewayFile, "dev: true", "dev: true\nissuers: [{name: bank, issuer: 'https://login.example', audience: agents, jwks: {file: keys.json}}]")
	for _, c := range [][2]string{{"", "open "}, {"open sesame", "a JWKS is expected"}, {`{"keys":[]}`, "the JWKS holds no signing key"}} {
		if c[0] != "" {
			f.Write("keys.json", c[0])
		}
		if _, err := live.Load(f.Path(devsetup.GatewayFile)); !strings.Contains(fmt.Sprint(err), "issuers[0].jwks.file: "+c[1]) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("got %v, want %s", err, c[1])
		}
	}
}
