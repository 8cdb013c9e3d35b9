package status

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodIsCountedAndHidesNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := CapLog(slog.New(slog.NewTextHandler(&out, nil)))
		for i := range perSecond + 7 {
			log.With("n", i).Info("refused")
		}
		log.Error("refused")
		time.Sleep(time.Second)
		log.Info("refused")
		lines := strings.Split(strings.TrimSpace(out.String()), "\n")
		if len(lines) != perSecond+2 || !strings.Contains(lines[perSecond], "ERROR") || !strings.HasSuffix(lines[perSecond+1], "dropped_before=7") {
			t.Errorf("%d lines, ending %q", len(lines), lines[len(lines)-2:])
		}
	})
}
