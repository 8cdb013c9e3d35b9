package config

import (
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
)

func TestKeysThatFollowEachOtherExpireAsOne(t *testing.T) {
	const now, never = 10, 0
	day := func(n int) (at time.Time) { return at.AddDate(0, 0, n) }
	for name, c := range map[string]struct {
		periods [][2]int
		want    int
	}{
		"one":                   {[][2]int{{0, 20}}, 20},
		"a planned rotation":    {[][2]int{{20, 40}, {0, 20}, {25, 30}}, 40},
		"a successor for ever":  {[][2]int{{0, 20}, {15, never}}, never},
		"a gap ahead":           {[][2]int{{0, 20}, {21, never}}, 20},
		"a gap that is behind":  {[][2]int{{0, 3}, {5, 30}}, 30},
		"a gap now":             {[][2]int{{0, 3}, {15, never}}, 3},
		"none that has begun":   {[][2]int{{15, 30}}, 30},
		"none that still holds": {[][2]int{{0, 3}, {5, 8}}, 8},
	} {
		var periods []envelope.Validity
		for _, p := range c.periods {
			periods = append(periods, envelope.Validity{NotBefore: day(p[0]), NotAfter: day(p[1])})
		}
		if got := CoveredUntil(periods, day(now)); !got.Equal(day(c.want)) {
			t.Errorf("%s: got %s", name, got)
		}
	}
}
