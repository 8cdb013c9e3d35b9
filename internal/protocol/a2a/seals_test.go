package a2a_test

import (
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
)

func TestSealsAreFoundHoweverTheirNameIsWritten(t *testing.T) {
	for _, name := range []string{a2a.SealsMember, `qifeng\u0053eals`, `\u0071ifengSeals`} {
		task := []byte(`{"task":{"id":"\u003ct","metadata":{"` + name + `":["digest"],"note":"kept"}}}`)
		if got := string(a2a.WithoutSeals(task)); strings.Contains(got, "digest") || !strings.Contains(got, "kept") {
			t.Errorf("got %s", got)
		}
		if a2a.CheckSeals(task) == nil {
			t.Errorf("%s passed in a task that has not completed", name)
		}
	}
}
