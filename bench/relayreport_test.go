package bench

import "testing"

func TestAResultIsComparedWithNginxOnTheSameLoad(t *testing.T) {
	run := func(relay string, streams int, cpu float64) relayResult {
		return relayResult{Workload: "whole", Relay: relay, Streams: streams, CPUPerCall: cpu}
	}
	report := relayReport{Verification: 50, Results: []relayResult{
		run("nginx", 1, 10), run("nginx", 10, 20), medians([]relayResult{run("qifeng", 10, 900), run("qifeng", 10, 120), run("qifeng", 10, 100)}),
	}}
	report.compareWithPeers()
	if got := report.Results[2]; got.CPUOverNginx != 6 || got.VerificationsAboveNginx != 2 {
		t.Errorf("got %+v", got)
	}
}
