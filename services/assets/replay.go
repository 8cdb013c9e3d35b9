package assets

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/content/search"
	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/services/assets/pack"
)

const evaluatorTimeout = 10 * time.Minute

// A Replay is the result of the fourth gate. It has each set of cases that a release could affect.
type Replay struct {
	Sets []Outcome `json:"sets"`
}

// An Outcome compares a release with production, on one set of cases.
type Outcome struct {
	Set        string `json:"set"`
	Cases      int    `json:"cases"`
	Expected   int    `json:"expected"`
	Production Score  `json:"production"`
	Release    Score  `json:"release"`
}

// A Score counts the expected assets that were loaded, and the others that were. Judged is the evaluator's, and higher is better.
type Score struct {
	Hits       int     `json:"hits"`
	FalseLoads int     `json:"false_loads"`
	Judged     float64 `json:"judged,omitempty"`
}

// IsWorse reports whether the release is.
func (o Outcome) IsWorse() bool {
	return o.Release.Hits < o.Production.Hits || o.Release.FalseLoads > o.Production.FalseLoads || o.Release.Judged < o.Production.Judged
}

func (r *Replay) passed() bool { return r != nil && !slices.ContainsFunc(r.Sets, Outcome.IsWorse) }

// affected returns the applications that have a changed asset in their scope, or something that refers to one, directly or not.
func (e *edit) affected(headers []*pack.Header) (applications []*config.Application) {
	packages, contracts := map[string]bool{}, map[string]bool{}
	var deciding []string
	for _, h := range headers {
		before := e.entry(h.ID).last()
		if pkg := pack.PackageOf(h.ID); !isDescriptive(h, before) {
			packages[pkg], deciding = true, append(deciding, h.ID)
			contracts[pkg] = contracts[pkg] || h.Contract || before != nil && before.Contract || pack.Application(pkg) == ""
		}
	}
	for id := range e.consumers(deciding...) {
		pkg := pack.PackageOf(id)
		packages[pkg], contracts[pkg] = true, contracts[pkg] || e.entry(id).live().Contract || pack.Application(pkg) == ""
	}
	for _, id := range slices.Sorted(maps.Keys(e.Applications)) {
		a := e.Applications[id]
		if packages["apps/"+id] || slices.ContainsFunc(packagesOf(a), func(pkg string) bool { return contracts[pkg] }) ||
			slices.ContainsFunc(a.Grants, func(g config.AssetGrant) bool { return packages[g.Package] }) {
			applications = append(applications, a)
		}
	}
	return applications
}

// replay puts the release's own cases to both sides.
func (e *edit) replay(headers []*pack.Header, judged bool) (*Replay, error) {
	trial := e.look(e.ctx)
	for _, h := range headers {
		trial.set(h.ID, trial.entry(h.ID).place(h, Production))
	}
	for _, s := range trial.changed {
		s.indexed()
	}
	result := &Replay{Sets: []Outcome{}}
	for _, application := range e.affected(headers) {
		own := trial.shelf("apps/" + application.ID)
		for _, id := range own.ids {
			if set := own.Entries[id].live(); set != nil && set.Kind == asset.Evals {
				outcome, err := trial.compare(application, set, judged)
				if err != nil {
					return nil, err
				}
				result.Sets = append(result.Sets, outcome)
			}
		}
	}
	return result, cmp.Or(e.err, trial.err)
}

func (e *edit) compare(application *config.Application, set *pack.Header, judged bool) (o Outcome, _ error) {
	cases, err := pack.Cases(e.whole(*set).Files)
	if err = cmp.Or(e.err, err); err != nil {
		return o, err
	}
	if before := e.read[pack.PackageOf(set.ID)].Entries[set.ID].live(); before != nil && before.Digest != set.Digest {
		earlier, err := pack.Cases(e.whole(*before).Files)
		if e.fail(err); e.err == nil { // a release may change what a request should load, and cannot pass by dropping it
			asked := map[string]bool{}
			for _, c := range cases {
				asked[c.Request] = true
			}
			cases = append(cases, slices.DeleteFunc(earlier, func(c pack.Case) bool { return asked[c.Request] })...)
		}
	}
	o = Outcome{Set: set.ID, Cases: len(cases)}
	for _, c := range cases {
		o.Expected += len(c.Loads)
	}
	production, release := map[string]*shelf{}, map[string]*shelf{}
	for _, pkg := range packagesOf(application) {
		release[pkg] = e.shelf(pkg)
		production[pkg] = e.read[pkg]
	}
	if o.Production, err = e.score(application, production, cases, judged); err == nil {
		o.Release, err = e.score(application, release, cases, judged)
	}
	return o, err
}

// An answered case is what the evaluator gets: the case, and the text of what it has loaded, with all that that refers to.
type answered struct {
	pack.Case
	Instructions string            `json:"instructions"`
	Assets       map[string]string `json:"assets"`
}

// score takes the best as loaded, as many as a case expects, and at least one.
func (e *edit) score(application *config.Application, shelves map[string]*shelf, cases []pack.Case, judged bool) (s Score, _ error) {
	var answers []answered
	for _, c := range cases {
		seat := config.Seat{Application: application.ID, Environment: cmp.Or(c.Environment, "production"), Service: c.Service, Channel: Production.String()}
		v := &view{
			Session:     &Session{Caller: identity.Principal{Tenant: application.Tenant}, Seat: seat, Phase: cmp.Or(c.Phase, pack.Generic), Opened: time.Now()},
			application: application, classes: config.DataClasses, grace: e.Grace, frozen: shelves, present: shelves,
		}
		found, err := e.finder.find(e.ctx, v.candidates(), c.Request, min(max(len(c.Loads), 1), search.MaxLimit))
		if err != nil {
			return s, err
		}
		for _, h := range found {
			if slices.Contains(c.Loads, h.ID) {
				s.Hits++
			} else {
				s.FalseLoads++
			}
		}
		if judged && e.Evaluator != nil {
			answers = append(answers, e.answer(v, c, found))
		}
	}
	if answers == nil || e.err != nil {
		return s, e.err
	}
	var err error
	s.Judged, err = e.runEvaluator(application.ID, answers)
	return s, err
}

func (e *edit) answer(v *view, c pack.Case, found []*pack.Header) answered {
	textOf := func(h *pack.Header) string {
		composed, err := e.compose(e.ctx, v, h, false)
		e.fail(err)
		return composed.Text()
	}
	a := answered{Case: c, Assets: map[string]string{}}
	for _, h := range v.standing() {
		a.Instructions += textOf(h) + "\n"
	}
	for ; len(found) > 0; found = found[1:] {
		if h := found[0]; h != nil && a.Assets[h.ID] == "" {
			a.Assets[h.ID] = textOf(h)
			for _, id := range slices.Concat(h.DependsOn, h.Refs) {
				found = append(found, v.version(id))
			}
		}
	}
	return a
}

func (e *edit) runEvaluator(application string, answers []answered) (float64, error) {
	ctx, cancel := context.WithTimeout(e.ctx, evaluatorTimeout)
	defer cancel()
	input, _ := json.Marshal(map[string]any{"format": 1, "application": application, "cases": answers}) // it is plain data
	command := exec.CommandContext(ctx, e.Evaluator[0], e.Evaluator[1:]...)
	command.Dir, command.Stdin, command.Stderr, command.WaitDelay = e.Folder, bytes.NewReader(input), os.Stderr, time.Second
	output, err := command.Output()
	if err != nil {
		return 0, fmt.Errorf("replay: the evaluator: %w", err)
	}
	var score float64
	if json.Unmarshal(output, &score) != nil {
		return 0, fmt.Errorf("replay: the evaluator must print one number, and printed %.80q", output)
	}
	return score, nil
}
