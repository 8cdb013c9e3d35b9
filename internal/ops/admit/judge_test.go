package admit

import (
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/state/audit"
)

func TestEachCheckAloneFailsACase(t *testing.T) {
	refusal := audit.Record{Call: audit.Call{App: "a", Operation: "GET", Decision: audit.Refuse}, Outcome: audit.Outcome{Status: 403, Code: "denied"}}
	before := observation{visits: []string{"earlier"}, counts: map[string]uint64{"replayed": 5}}
	for name, test := range map[string]struct {
		spoil  func(*trial, *observation)
		failed string
	}{
		"nothing":         {func(*trial, *observation) {}, ""},
		"more of a least": {func(_ *trial, o *observation) { o.counts["replayed"]++ }, ""},
		"the outcome":     {func(t *trial, _ *observation) { t.observed = "200" }, "Outcome"},
		"a missing call":  {func(_ *trial, o *observation) { o.visits = o.visits[:2] }, "Upstream"},
		"a repeated call": {func(_ *trial, o *observation) { o.visits = append(o.visits, "call") }, "Upstream"},
		"another call":    {func(_ *trial, o *observation) { o.visits = append(o.visits, "other") }, "Upstream"},
		"another's entry": {func(_ *trial, o *observation) { o.records[0].App = "b" }, "Audit"},
		"a second entry":  {func(_ *trial, o *observation) { o.records = append(o.records, refusal) }, "Audit"},
		"no count":        {func(_ *trial, o *observation) { o.counts["replayed"]-- }, "Audit"},
	} {
		played := &trial{app: "a", observed: "403", scenario: scenario{
			outcome: "403", upstream: []string{"call ×2"}, audit: []string{"GET → refuse 403 denied", "counted: replayed ×1+"},
		}}
		after := observation{visits: []string{"earlier", "call", "call"}, records: []audit.Record{refusal}, counts: map[string]uint64{"replayed": 6}}
		test.spoil(played, &after)
		c, failed := played.judge(before, after, after), ""
		for _, check := range c.Checks() {
			if !check.Passed {
				failed += check.Name
			}
		}
		if failed != test.failed || (c.Result == Passed) != (failed == "") {
			t.Errorf("%s: the case %s, by %q", name, c.Result, failed)
		}
	}
}

func TestADamagedAuditLogFailsTheRunAndStaysText(t *testing.T) {
	report := newReport(variant{})
	report.add(0, &Case{Result: NotRun})
	report.Totals[Passed]++
	report.conclude(&audit.Report{Problems: []string{"<script>"}}, nil)
	var page strings.Builder
	if err := report.WriteHTML(&page); err != nil || report.Passed || !strings.Contains(page.String(), "&lt;script&gt;") {
		t.Errorf("%v\n%s", err, &page)
	}
}
