// Package cedar is the embedded policy decision point.
package cedar

import (
	"context"
	"fmt"
	"maps"
	"reflect"

	cedargo "github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/types"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
)

// A Policy is a parsed Cedar file.
type Policy struct {
	version string
	byTopic map[topic]cedargo.PolicyIterator
	efforts map[topic]effort

	attributes   []types.String // all that the rules read, of any entity
	readsContext bool
}

// A topic is an action and a type of resource.
type topic struct{ action, kind string }

// Version is the start of the text's SM3.
func (p *Policy) Version() string { return p.version }

// Decide converts a subject or a context once for each run of questions that share it.
func (p *Policy) Decide(ctx context.Context, questions []policy.Question) ([]policy.Decision, error) {
	decisions := make([]policy.Decision, len(questions))
	var (
		known        = entities{attributes: p.attributes}
		circumstance types.Record
		last         policy.Question
	)
	for i, q := range questions {
		rules, ok := p.byTopic[topic{q.Action, q.Resource.Type}]
		err := ctx.Err()
		switch {
		case err != nil:
			return nil, err
		case !ok:
			return nil, fmt.Errorf("%q on %q is not an action on a type of resource", q.Action, q.Resource.Type)
		case q.Subject == nil:
			return nil, fmt.Errorf("a question about %s has no subject", q.Action)
		}
		if q.Subject != last.Subject {
			if known.subject, err = newEntity(q.Subject); err != nil {
				return nil, err
			}
		}
		if p.readsContext && !maps.EqualFunc(q.Context, last.Context, reflect.DeepEqual) {
			if circumstance, err = contextRecord(q.Context); err != nil {
				return nil, err
			}
		}
		if known.resource, err = newEntity(&q.Resource); err != nil {
			return nil, err
		}
		decisions[i] = conclude(cedargo.Authorize(rules, &known, cedargo.Request{
			Principal: known.subject.UID,
			Action:    types.NewEntityUID(actionType, types.String(q.Action)),
			Resource:  known.resource.UID,
			Context:   circumstance,
		}))
		if known.err != nil {
			return nil, known.err
		}
		last = q
	}
	return decisions, nil
}

// conclude denies if any rule failed. Cedar skips such a rule, which would disarm a forbid.
func conclude(verdict cedargo.Decision, diagnostic cedargo.Diagnostic) (decision policy.Decision) {
	for _, failure := range diagnostic.Errors {
		decision.Rules = append(decision.Rules, fmt.Sprintf("%s (failed: %s)", failure.PolicyID, failure.Message))
	}
	if decision.Rules != nil {
		return decision
	}
	for _, reason := range diagnostic.Reasons {
		decision.Rules = append(decision.Rules, string(reason.PolicyID))
	}
	decision.Allow = verdict == cedargo.Allow
	return decision
}
