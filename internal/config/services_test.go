package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestMistakesInServicesAreNamed(t *testing.T) {
	dir := t.TempDir()
	at := devsetup.Addresses{Admin: "127.0.0.1:1", Dispatch: "127.0.0.1:2", Tokens: "127.0.0.1:3", Sample: "127.0.0.1:4", Payments: "127.0.0.1:8", Approval: "127.0.0.1:9"}
	if err := devsetup.Write(dir, devsetup.Options{Upstream: "http://127.0.0.1:5", Listen: "127.0.0.1:6", AdapterListen: "127.0.0.1:7", With: []string{"tokens", "artifacts", "payments"}, At: at}); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, devsetup.GatewayFile)
	good := string(testkit.Must(os.ReadFile(path)))
	if cfg := testkit.Must(config.LoadGateway(path)); cfg.Routes[0].Service != "" || cfg.Routes[3].Service == "" {
		t.Error("the wrong routes are taken for the dispatcher's")
	}
	const dev = "dev: true"
	for _, c := range [][]string{
		{"safety: fenced", "", "operations[0].safety: must be fenced or idempotent"},
		{"safety: fenced", "safety: careful", "operations[0].safety: must be fenced or idempotent"},
		{"name: echo", "name: a/b", "operations[0].name: must be"},
		{":2/echo/", ":2/", "routes[8].upstream: its path must be /NAME/"},
		{"/dispatch/\n    kind: a2a", "/dispatch/\n    kind: http\n    methods: [GET]", "routes[8].kind: must be a2a"},
		{`"127.0.0.1:1"`, "127.0.0.1:0", "authority.urls: must list the gateways' admin listeners"},
		{"lease: 10s", "authority: {urls: [http://gateway.internal]}", "must be https"},
		{"database: services.db", "database: postgres://u:hunter2@db/x", "may not hold a password"},
		{"database: services.db", "database: postgres://db/x?password=hunter2", "may not hold a password"},
		{"database: services.db", "database: host=db password=hunter2", "not a list of keywords"},
		{"database: services.db", "database: mysql://u:hunter2@db/x", "a postgres:// URL"},
		{"database: services.db", "database: postgres://db/x?sslmode=require", dev, "", "needs sslmode=verify-full"},
		{`"127.0.0.1:2"`, "0.0.0.0:2", dev, "", "needs services.dispatch.tls"},
		{dev, "", "services.sample: is only for development"},
		{dev, "", "service.not_after: is needed outside development"},
		{"[bank-portal]", "[partner-app]", "could consent in its users' name"},
		{"accounts: [acct-1001]", `accounts: ["*"]`, "list them one by one"},
		{"secret_file: partner/client.secret", "", "needs secret_file, secret_env or certificates"},
		{"bank/token.key.pem", "bank/sign.key.pem", "no unencrypted P-256"},
		{"- private_key: bank/token.key.pem", "- {algorithm: sm2sm3, private_key: bank/sign.key.pem}", dev, "", "only dev: true allows an SM2 key in software"},
		{"- private_key: bank/token.key.pem", "- public_key: bank/sign.pub.pem", "say algorithm: SM2SM3"},
		{"lifetime: 5m", "lifetime: 2h", "must be at most 1h"},
		{"deliver: inline", "deliver: post", "documents.deliver: "},
		{", purpose: bookkeeping", "", "documents.purpose: must be"},
		{"{path: /letters/,", "{guard: {binary: pass}, path: /letters/,", "would give away what was masked"},
		{`/-/terminals/", encrypt: true`, `/-/terminals/"`, "so that only a terminal can read"},
		{"  - {path: /documents/", "#", "statement needs a route to the dispatcher's /-/documents/"},
		{"app: demo-terminal", "app: demo-partner", "must be an app of its own"},
		{"http://localhost:9", "http://127.0.0.1:9", "WebAuthn takes no IP address"},
		{"- id: demo-company", "- id: other", `"other" is no app's tenant`},
		{"CNY, checkers: 2", "CNY, checkers: 3", "checkers besides a maker, which is 2"},
		{"CNY, checkers: 2", "CNY, checkers: 0", "checkers besides a maker"},
		{"CNY, checkers: 2", "CNY, up_to: 10, checkers: 2", "is hidden by an earlier tier"},
		{"approvers/checker.pub", "approvers/maker.pub", "so one person could approve twice"},
		{"/payments/mcp\n    kind: mcp", "/payments/mcp\n    kind: mcp\n    guard: {binary: pass}", "would spoil what is signed"},
		{dev, "", "proof_key.private_key: only dev: true"},
	} {
		says := c[len(c)-1]
		if err := os.WriteFile(path, []byte(strings.NewReplacer(c[:len(c)-1]...).Replace(good)), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := config.LoadGateway(path); err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", c, err)
		}
	}
}
