// Package admit is "qifeng admit". It starts a deployment of its own, plays
// failure cases against it, and holds each to three things: its outcome, what
// the upstream saw, and the audit log.
package admit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/deployment"
	"github.com/qifeng-gateway/qifeng/internal/ops/builtin"
)

// A scenario is a case, and what its three checks expect.
type scenario struct {
	title string
	// play returns the outcome that it observed.
	play    func(*trial) string
	outcome string
	// upstream and audit list all that may be found there, in the form that tally.check reads.
	upstream, audit []string

	limits     string // of its app, in YAML
	needsParts bool   // it breaks Redis or the HSM
	overTLCP   bool   // it calls the channel's gateway
}

var groups = []struct {
	title      string
	scenarios  []scenario
	ofServices bool // its cases call one
}{
	{title: "Task recovery and idempotency", scenarios: recovery},
	{title: "Signatures, proof of possession and gateway bypass", scenarios: slices.Concat(signatures, channelCases)},
	{title: "Response and stream integrity", scenarios: integrity},
	{title: "Confidentiality and revocation delay", scenarios: confidentiality},
	{title: "L3 refusal", scenarios: barred},
	{title: "Interoperation, changed tools and overload", scenarios: interoperation},
	{title: "The dispatcher's recovery and fencing", scenarios: dispatching, ofServices: true},
	{title: "Payment approval and reconciliation", scenarios: paying, ofServices: true},
	{title: "Formal artifacts by reference", scenarios: fetching, ofServices: true},
	{title: "Skills, procedures and knowledge", scenarios: governing, ofServices: true},
}

// A Selection is groups, such as 4, and cases, such as 4.2. An empty one is everything.
type Selection []string

func (s Selection) trials() (trials []*trial) {
	for g, group := range groups {
		for n, scenario := range group.scenarios {
			if id := fmt.Sprintf("%d.%d", g+1, n+1); len(s) == 0 || slices.Contains(s, id) || slices.Contains(s, fmt.Sprint(g+1)) {
				trials = append(trials, &trial{scenario: scenario, id: id, group: g, ofServices: group.ofServices, app: "case-" + id})
			}
		}
	}
	return trials
}

// Validate refuses a name that selects nothing.
func (s Selection) Validate() error {
	for _, name := range s {
		if len(Selection{name}.trials()) == 0 {
			return fmt.Errorf("%q is neither a group, from 1 to %d, nor a case, such as 4.2", name, len(groups))
		}
	}
	return nil
}

// A variant shapes a run. Nothing in it can aim it at another deployment.
type variant struct {
	// Command is qifeng, and Dir an empty folder. Both are absolute.
	Command, Dir string
	// Embedded, if not empty, is why the embedded set-up is used.
	Embedded  string
	LaxPolicy bool
	Only      Selection
	// Progress is told of each case as it ends.
	Progress io.Writer
}

func (v *variant) embedIfNeeded() {
	if missing := deployment.Missing(); len(missing) > 0 {
		v.Embedded = "these are missing: " + strings.Join(missing, ", ")
	}
}

// play returns an error only if there is no verdict.
func play(ctx context.Context, v variant) (*Report, error) {
	report, trials := newReport(v), v.Only.trials()
	_, _ = fmt.Fprintf(v.Progress, "The %s set-up, with the %s policy. %s\n\n", report.Setup.Kind, report.Setup.Policy, report.Setup.Description)
	s, err := newStage(v, trials)
	if err != nil {
		return nil, err
	}
	defer s.closeServers()
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.Stop())
	}

	// Each case answers for all that was seen between its start and the next one's.
	marks := []observation{{}}
	for _, t := range trials {
		seen, err := t.run(ctx, s, marks[len(marks)-1])
		if err = errors.Join(err, context.Cause(ctx)); err != nil {
			return nil, errors.Join(fmt.Errorf("case %s: %w", t.id, err), s.Stop())
		}
		_, _ = io.WriteString(v.Progress, describeCase(t.judge(marks[len(marks)-1], seen, seen)))
		marks = append(marks, seen)
	}

	// The verdict is drawn from the stopped deployment, so nothing can come later.
	stopErr := s.Stop()
	final, err := s.observe()
	if err != nil {
		return nil, err
	}
	marks[len(trials)] = final
	for i, t := range trials {
		report.add(t.group, t.judge(marks[i], marks[i+1], final))
	}
	report.conclude(final.log, stopErr)
	return report, nil
}

// settling is how long a case waits for the upstream and the audit log to show what it expects.
const settling = 15 * time.Second

func (t *trial) run(ctx context.Context, s *stage, before observation) (seen observation, err error) {
	if t.stage = s; t.skipped() {
		return before, nil
	}
	if t.overTLCP {
		if err := s.channel.Start(ctx, "--first-start"); err != nil {
			return seen, err
		}
	}
	if t.ofServices {
		if err := s.services.start(ctx); err != nil {
			return seen, err
		}
	}
	t.perform(ctx)
	for _, p := range s.Gateways {
		if err := p.Start(ctx); err != nil {
			return seen, err
		}
	}
	wait := settling
	if t.observed != t.outcome { // it has failed, and the rest is only shown
		wait = 500 * time.Millisecond
	}
	for deadline := time.Now().Add(wait); ; time.Sleep(25 * time.Millisecond) {
		if seen, err = s.observe(); err != nil || t.judge(before, seen, seen).Result == Passed || time.Now().After(deadline) || ctx.Err() != nil {
			return seen, err
		}
	}
}

func (t *trial) skipped() bool {
	return t.needsParts && t.Redis == nil || t.ofServices && !builtin.HasServices
}

// then joins the steps of an outcome.
func then(steps ...any) string {
	texts := make([]string, len(steps))
	for i, step := range steps {
		texts[i] = fmt.Sprint(step)
	}
	return strings.Join(texts, "; ")
}

// whether words a fact as a step of an outcome.
func whether(holds bool, fact string) string {
	if !holds {
		return "NOT " + fact
	}
	return fact
}
