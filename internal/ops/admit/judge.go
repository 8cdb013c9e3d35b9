package admit

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
)

// An observation is all that the upstream and the audit log have shown so far.
type observation struct {
	visits  []string
	records []audit.Record
	counts  map[string]uint64
	steps   map[string]audit.Change // the services', by ID
	log     *audit.Report
}

func (s *stage) observe() (o observation, err error) {
	o.visits, _ = s.bank.seen()
	o.counts, o.steps = map[string]uint64{}, map[string]audit.Change{}
	source := audit.Source{Paths: []string{s.Path("audit"), s.Path(channelAudit)}, Keys: envelope.NewKeyring(s.bankKey)}
	if _, err = source.Search(audit.Query{}, func(r *audit.Record) error {
		o.records = append(o.records, *r)
		return nil
	}); err != nil {
		return o, err
	}
	o.log, err = source.Verify(func(_ *audit.Chain, e *audit.Entry) error {
		for name, count := range e.Counts {
			o.counts[name] += count
		}
		if e.Change != nil && (e.Change.Action == audit.Payment || e.Change.Action == audit.Asset) {
			o.steps[e.Change.ID] = *e.Change
		}
		return nil
	})
	return o, err
}

func isSealed(log *audit.Report) bool {
	return !slices.ContainsFunc(log.Chains, func(c *audit.Chain) bool { return c.Unsealed > 0 })
}

// judge takes what has no app from between two observations, and the app's records from the latest.
func (t *trial) judge(before, after, latest observation) *Case {
	c := &Case{ID: t.id, Title: t.title, Result: NotRun, Measured: t.measured, Milliseconds: t.took.Milliseconds()}
	if t.skipped() {
		return c
	}
	visits, entries := tally{}, tally{}
	for _, visit := range after.visits[len(before.visits):] {
		visits[visit]++
	}
	for name, count := range after.counts {
		if count > before.counts[name] {
			entries["counted: "+name] = int(count - before.counts[name])
		}
	}
	for _, r := range latest.records {
		if r.App == t.app {
			entries[describeRecord(r)]++
			c.Records = append(c.Records, r)
		}
	}
	for _, step := range latest.steps {
		if step.App == t.app {
			entries[fmt.Sprint(step.Action, ": ", step.Items[0].After)]++
		}
	}
	for id, step := range after.steps {
		if _, earlier := before.steps[id]; !earlier && step.Action == audit.Asset {
			entries[describeChange(step)]++
		}
	}
	c.Outcome = &Check{t.observed == t.outcome, strings.Split(t.outcome, "; "), strings.Split(t.observed, "; ")}
	c.Upstream, c.Audit = visits.check(t.upstream), entries.check(t.audit)
	if c.Result = Failed; c.Outcome.Passed && c.Upstream.Passed && c.Audit.Passed {
		c.Result = Passed
	}
	return c
}

func describeRecord(r audit.Record) string {
	words := []string{r.Subject, r.Operation, r.Tool, "→", string(r.Decision)}
	switch {
	case r.Result == audit.Unknown:
		words = append(words, "(no outcome)")
	case r.End != "":
		words = append(words, r.End)
	default:
		words = append(words, strconv.Itoa(r.Status), r.Code)
	}
	if r.Assets != nil {
		words = append(words, r.Assets.Refused)
		for _, loaded := range slices.Concat(r.Assets.Loaded, r.Assets.Extensions) {
			words = append(words, "+"+loaded.Name())
		}
	}
	if r.Session != "" {
		words = append(words, "(in a session)")
	}
	if r.Alert {
		words = append(words, "(alert)")
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

// describeChange is for an operator's command. One that is refused has two entries.
func describeChange(c audit.Change) string {
	verb, _, _ := strings.Cut(strings.ReplaceAll(c.Reason, ":", " "), " ")
	if c.Error != "" {
		return "asset: " + verb + " refused"
	}
	return "asset: " + verb
}

// A tally counts lines.
type tally map[string]int

// check requires the expected lines and no others. A line is expected once,
// unless it ends in " ×N" for exactly N times, or " ×N+" for at least N.
func (t tally) check(expected []string) *Check {
	c, left := &Check{Passed: true, Expected: append([]string{}, expected...), Observed: []string{}}, maps.Clone(t)
	for _, line := range expected {
		line, times, counted := strings.Cut(line, " ×")
		least, orMore := 1, false
		if counted {
			times, orMore = strings.CutSuffix(times, "+")
			least, _ = strconv.Atoi(times)
		}
		c.Passed = c.Passed && (t[line] == least || orMore && t[line] > least)
		c.Observed = t.appendLine(c.Observed, line)
		delete(left, line)
	}
	for _, line := range slices.Sorted(maps.Keys(left)) {
		c.Passed, c.Observed = false, t.appendLine(c.Observed, line)
	}
	return c
}

func (t tally) appendLine(lines []string, line string) []string {
	switch t[line] {
	case 0:
		return lines
	case 1:
		return append(lines, line)
	}
	return append(lines, fmt.Sprintf("%s ×%d", line, t[line]))
}

func (t tally) String() string { return strings.Join(t.check(nil).Observed, " and ") }
