package config_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestAuditMistakes(t *testing.T) {
	expectMistakes(t, devsetup.GatewayFile, func(path string) error { _, err := live.Load(path); return err }, []mistake{
		{"# retention: 1825d", "seal_interval: 1h", "audit.seal_interval: must be from 10ms to 1m"},
		{"# retention: 1825d", "retention: 6m", "audit.retention: must be at least 1d"},
	})
}

func TestAuditIsOnAndKeepsEverythingByDefault(t *testing.T) {
	path, _ := edited(t, devsetup.GatewayFile, strings.NewReplacer("audit:\n", "", "  dir: audit\n", "").Replace)
	asInitWrites, _ := edited(t, devsetup.GatewayFile, func(text string) string { return text + "\n" })
	for _, path := range []string{path, asInitWrites} {
		got := testkit.Must(live.Load(path)).Audit
		if got.Dir != filepath.Join(filepath.Dir(path), "audit") || got.SealInterval.Duration != time.Second || got.Retention.Duration != 0 {
			t.Errorf("got %+v", got)
		}
	}
}
