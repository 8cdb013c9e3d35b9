package bench

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/files/textfile"
)

// readEarlier comes first, so that a wrong file costs no measuring.
func (r *hsmRun) readEarlier(report *hsmReport) error {
	if r.Compare == "" {
		return nil
	}
	old := new(hsmReport)
	if err := textfile.ReadJSON(r.Compare, old); err != nil {
		return fmt.Errorf("the run to compare with must be the output of \"bench hsm --json\": %w", err)
	}
	if len(old.Results) == 0 || old.Results[0].Sessions == 0 || slices.ContainsFunc(old.Curves, func(c curve) bool { return len(c.Points) == 0 }) {
		return fmt.Errorf("%s is not the output of \"bench hsm --json\"", r.Compare)
	}
	for i := range old.Results { // a file may give its one rate only at the top
		old.Results[i].Offered = cmp.Or(old.Results[i].Offered, old.Rate)
	}
	old.Earlier, report.Earlier = nil, old
	return nil
}

// runsSideBySide says what each run was, and what it concluded.
func (r *hsmReport) runsSideBySide() [][]string {
	rows := [][]string{{"", "earlier", "this run"}}
	for _, fact := range []struct {
		name string
		of   func(*hsmReport) string
	}{
		{"device", func(r *hsmReport) string { return simulatedPrefix(r.Simulated) + r.Device }},
		{"load from", func(r *hsmReport) string { return counted(max(r.Gateways, 1), "gateway") + " on " + r.Machine }},
		{"date", (*hsmReport).Day},
		{"version", func(r *hsmReport) string { return r.Version }},
		{"target", ofSizing(func(s *sizing) string { return s.Target.String() })},
		{"devices needed", ofSizing(func(s *sizing) string { return cell(float64(s.Devices), 0) })},
		{"with one down", ofSizing(func(s *sizing) string { return cell(float64(s.DevicesWithOneLost), 0) })},
	} {
		if then, now := fact.of(r.Earlier), fact.of(r); then+now != "" {
			rows = append(rows, []string{fact.name, cmp.Or(then, "-"), cmp.Or(now, "-")})
		}
	}
	return rows
}

func ofSizing(fact func(*sizing) string) func(*hsmReport) string {
	return func(r *hsmReport) string {
		if r.Sizing == nil {
			return ""
		}
		return fact(r.Sizing)
	}
}

// pointsSideBySide pairs the points that have the same sessions, batch and load, and keeps those that have no pair.
func (r *hsmReport) pointsSideBySide() [][]string {
	rows := [][]string{{"sessions", "batch", "offered/s", "earlier seals/s", "seals/s", "change", "earlier p99 ms", "p99 ms", "change", "earlier errors", "errors"}}
	seen := map[[3]int]bool{}
	key := func(x hsmResult) [3]int { return [3]int{x.Sessions, x.Batch, x.Offered} }
	for _, x := range slices.Concat(r.Results, r.Earlier.Results) {
		if seen[key(x)] {
			continue
		}
		seen[key(x)] = true
		in := func(results []hsmResult) (found hsmResult, errors string) {
			if i := slices.IndexFunc(results, func(y hsmResult) bool { return key(y) == key(x) }); i >= 0 {
				return results[i], fmt.Sprint(results[i].Errors)
			}
			return found, "-"
		}
		then, errorsThen := in(r.Earlier.Results)
		now, errorsNow := in(r.Results)
		rows = append(rows, []string{
			fmt.Sprint(x.Sessions), fmt.Sprint(x.Batch), offeredCell(x),
			cell(then.SealsPerSecond, 0), cell(now.SealsPerSecond, 0), change(then.SealsPerSecond, now.SealsPerSecond),
			cell(then.P99, 1), cell(now.P99, 1), change(then.P99, now.P99), errorsThen, errorsNow,
		})
	}
	return rows
}

func change(then, now float64) string {
	if then == 0 || now == 0 {
		return "-"
	}
	return fmt.Sprintf("%+.0f%%", 100*(now/then-1))
}
