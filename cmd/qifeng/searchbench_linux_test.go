package main

import (
	"encoding/json"
	"testing"
)

func TestBenchSearchGoesThroughAGateway(t *testing.T) {
	t.Parallel()
	var report struct {
		Sizes []struct {
			Tools, Searches int
			Peak            float64 `json:"peak_mib"`
			First           float64 `json:"first_p50_ms"`
		}
	}
	p := launch(t, "bench", "search", "--gateway", "--json", "--tools=1000", "--visible=300", "--duration=200ms").expectExit(t, 0, "")
	succeed(t, json.Unmarshal([]byte(p.stdout.String()), &report))
	if len(report.Sizes) != 1 || report.Sizes[0].Tools != 1000 || report.Sizes[0].Searches == 0 || report.Sizes[0].Peak == 0 || report.Sizes[0].First == 0 {
		t.Errorf("got %+v", report)
	}
}
