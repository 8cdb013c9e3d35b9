package admit

import (
	"errors"
	"fmt"
	"html/template"
	"io"
	"runtime"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/ops/version"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
)

// A Report is the evidence of a run. docs/reviewers/admission.md describes its JSON.
type Report struct {
	Format  string    `json:"format"`
	Passed  bool      `json:"passed"`
	Started time.Time `json:"started"`
	Seconds int       `json:"seconds"`
	Build   string    `json:"build"`
	Setup   Setup     `json:"setup"`
	// Only is set if the run left cases out.
	Only   Selection      `json:"only,omitempty"`
	Totals map[Result]int `json:"totals"`
	Groups []*Group       `json:"groups"`
	// Problems are those of no one case: a process that died, or an audit log that does not verify.
	Problems     []string `json:"problems"`
	AuditEntries uint64   `json:"audit_entries"`
	NotCovered   []string `json:"not_covered"`
}

// A Setup says what the cases ran against.
type Setup struct {
	Kind        string `json:"kind"`
	Description string `json:"description"`
	Policy      string `json:"policy"`
}

// A Group is one kind of case.
type Group struct {
	Number int     `json:"number"`
	Title  string  `json:"title"`
	Cases  []*Case `json:"cases"`
}

// A Result is a case's.
type Result string

// The results.
const (
	Passed Result = "passed"
	Failed Result = "failed"
	NotRun Result = "not_run"
)

// A Case that was not run has no checks.
type Case struct {
	ID           string         `json:"id"`
	Title        string         `json:"title"`
	Result       Result         `json:"result"`
	Milliseconds int64          `json:"milliseconds"`
	Measured     string         `json:"measured,omitempty"`
	Outcome      *Check         `json:"outcome,omitempty"`
	Upstream     *Check         `json:"upstream,omitempty"`
	Audit        *Check         `json:"audit,omitempty"`
	Records      []audit.Record `json:"records,omitempty"`
}

// A Check is one of a case's three.
type Check struct {
	Passed   bool     `json:"passed"`
	Expected []string `json:"expected"`
	Observed []string `json:"observed"`
}

// A NamedCheck is for display.
type NamedCheck struct {
	Name string
	*Check
}

// Checks returns the three, or none.
func (c *Case) Checks() []NamedCheck {
	if c.Result == NotRun {
		return nil
	}
	return []NamedCheck{{"Outcome", c.Outcome}, {"Upstream", c.Upstream}, {"Audit", c.Audit}}
}

var notCovered = []string{
	"Real hardware. The HSM is simulated, or the key is in software.",
	"TLCP against another implementation, or with its keys in an HSM. The channel's cases use this product on both sides, and all others use plain HTTP on loopback.",
	"A real payment core or identity provider. Both are simulated, and approvers sign with SM2 keys, not in a browser.",
	"Formal evaluation. This is the product's test of itself, and no commercial cryptography evaluation, penetration test or certification.",
	"Your own config, policy, catalogue, issuer and upstreams. The run uses samples, in development mode.",
	"Capacity, power cuts and Redis failover.",
}

func newReport(v variant) *Report {
	r := &Report{
		Format: "qifeng-admission-v1", Started: time.Now().UTC().Truncate(time.Second), Only: v.Only, NotCovered: notCovered,
		Build:  fmt.Sprintf("qifeng %s, %s, %s/%s", version.Name(), runtime.Version(), runtime.GOOS, runtime.GOARCH),
		Setup:  Setup{"full", "Two gateways behind nginx, Redis, a simulated HSM and the sample bank, on loopback.", "starter"},
		Totals: map[Result]int{Passed: 0, Failed: 0, NotRun: 0}, Problems: []string{},
	}
	if v.Embedded != "" {
		r.Setup.Kind = "embedded"
		r.Setup.Description = "One gateway with the embedded store and a software key, and the sample bank, on loopback, because " + v.Embedded +
			". Where a case names two gateways, that one is both."
	}
	if v.LaxPolicy {
		r.Setup.Policy = "lax"
	}
	return r
}

func (r *Report) add(group int, c *Case) {
	if len(r.Groups) == 0 || r.Groups[len(r.Groups)-1].Number != group+1 {
		r.Groups = append(r.Groups, &Group{Number: group + 1, Title: groups[group].title})
	}
	last := r.Groups[len(r.Groups)-1]
	last.Cases = append(last.Cases, c)
	r.Totals[c.Result]++
}

func (r *Report) conclude(log *audit.Report, stopErr error) {
	if err := errors.Join(stopErr, log.Err()); err != nil {
		r.Problems = append(r.Problems, err.Error())
	}
	if !isSealed(log) {
		r.Problems = append(r.Problems, "the audit log ends with entries that no seal covers")
	}
	for _, chain := range log.Chains {
		r.AuditEntries += chain.Last
	}
	r.Seconds = int(time.Since(r.Started).Seconds())
	r.Passed = r.Totals[Passed] > 0 && r.Totals[Failed] == 0 && len(r.Problems) == 0
}

// Summary gives the totals in words.
func (r *Report) Summary() string {
	return fmt.Sprintf("%d passed, %d failed, %d not run", r.Totals[Passed], r.Totals[Failed], r.Totals[NotRun])
}

// Count returns how many of the group's cases had a result.
func (g *Group) Count(result Result) (n int) {
	for _, c := range g.Cases {
		if c.Result == result {
			n++
		}
	}
	return n
}

var page = template.Must(template.ParseFS(files, "report.html"))

// WriteHTML writes one page, with no scripts and no outside assets.
func (r *Report) WriteHTML(w io.Writer) error { return page.Execute(w, r) }
