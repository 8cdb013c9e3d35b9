package config_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func replaced(t *testing.T, old, replacement string) (path string) {
	path, _ = edited(t, devsetup.GatewayFile, func(text string) string { return strings.Replace(text, old, replacement, 1) })
	return path
}

func TestLedgerErrorsNameFileLineAndKey(t *testing.T) {
	const retention, key = "retention: 7d", "bank/ledger.key"
	expectMistakes(t, devsetup.GatewayFile, func(path string) error { _, err := live.Load(path); return err }, []mistake{
		{retention, "retention: 7", `ledger.retention: "7" is not a duration`},
		{retention, "retention: 0d", `ledger.retention: "0d" is not a duration`},
		{retention, "retention: -1d", `ledger.retention: "-1d" is not a duration`},
		{retention, "retention: 1.5d", `ledger.retention: "1.5d" is not a duration`},
		{retention, "retention: 999999d", `ledger.retention: "999999d" is not a duration`},
		{retention, "retention:", "ledger.retention: has no value"},
		{retention, "retain: 7d", "ledger.retain: unknown key"},
		{retention, "owner_retention: 6d", "ledger.owner_retention: may not be shorter"},
		{retention, "task_events: 0", "ledger.task_events: must be at least 1"},
		{retention, "task_events: many", `ledger.task_events: "many" is not a whole number`},
		{retention, "task_bytes: 1GB", `ledger.task_bytes: "1GB" is not a size`},
		{retention, "stored_result: 65MiB", "ledger.stored_result: must be at most"},
		{retention, "recorders: 0", "ledger.recorders: must be at least 1"},
		{retention, "lease: 99ms", "ledger.lease: must be at least"},
		{key, key + "\n    - missing.key", "ledger.keys[1]: open "},
		{key, "bank/sign.key.pem", "ledger.keys[0]: "},
	})
}

func TestLedgerNeedsAKeyFileAndQuotesNoKey(t *testing.T) {
	const key = "a1b2c3d4e5f60718293a4b5c6d7e8f90"
	for _, keys := range []string{"", "keys: []", "keys: [" + key + "]", "keys: " + key} {
		_, err := live.Load(replaced(t, "keys:\n    - bank/ledger.key", keys))
		if err == nil || !strings.Contains(err.Error(), "ledger.keys") || strings.Contains(err.Error(), key) {
			t.Errorf("%q: got %v", keys, err)
		}
	}
}

func TestOneLedgerSettingLeavesTheOthers(t *testing.T) {
	longer := config.DefaultLedger
	longer.Retention.Duration = 30 * 24 * time.Hour
	for setting, want := range map[string]config.LedgerSettings{
		"": config.DefaultLedger, "retention: 7d": config.DefaultLedger, "retention: 30d": longer, "retention: 720h": longer,
	} {
		if got := testkit.Must(live.Load(replaced(t, "retention: 7d", setting))).Ledger.LedgerSettings; got != want {
			t.Errorf("%q: got %+v", setting, got)
		}
	}
}

func TestFirstLedgerKeySealsAndAllOpen(t *testing.T) {
	path := replaced(t, "- bank/ledger.key", "- new.key\n    - bank/ledger.key")
	current, old := filepath.Join(filepath.Dir(path), "new.key"), filepath.Join(filepath.Dir(path), "bank/ledger.key")
	if err := keyfile.GenerateSecret[vault.Key](current); err != nil {
		t.Fatal(err)
	}
	v := testkit.Must(live.Load(path)).Vault
	_, err := v.Open(vault.New(*testkit.Must(keyfile.Secret[vault.Key](old))).Seal(nil, nil, nil), nil)
	if id := vault.KeyOf(v.Seal(nil, nil, nil)); err != nil || id != testkit.Must(keyfile.Secret[vault.Key](current)).ID() {
		t.Errorf("it seals under %s, and opening gave %v", id, err)
	}
}
