//go:build !cgo

package pkcs11

import (
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestWithoutCgoLoadSaysSo(t *testing.T) {
	if _, err := Load(Config{}); err == nil || !strings.Contains(err.Error(), "CGO_ENABLED=1") {
		t.Errorf("got %v", err)
	}
	t.Run("SoftHSM", func(t *testing.T) { testkit.NeedCgo(t) })
}
