package access

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/identity"
	"github.com/qifeng-gateway/qifeng/internal/owners"
	"github.com/qifeng-gateway/qifeng/internal/pdp"
)

// MaxQuestions bounds what one call can make the gateway ask.
const MaxQuestions = 60000

// ErrTooManyQuestions says that a call names too many tasks and accounts.
var ErrTooManyQuestions = fmt.Errorf("the tasks and accounts in this call would take more than %d decisions", MaxQuestions)

// A Denial says which question was refused. It names no account, as it is logged.
type Denial struct {
	Action, Resource string
	Rules            []string
}

func (d *Denial) Error() string {
	return fmt.Sprintf("the policy refuses %s on this %s (rules: %q)", d.Action, d.Resource, d.Rules)
}

// Decide returns a Denial, or nil, for each group of needs.
func (a Asker) Decide(ctx context.Context, policy pdp.PDP, groups ...[]Need) ([]*Denial, error) {
	questions := a.questions(slices.Concat(groups...))
	if len(questions) > MaxQuestions {
		return nil, ErrTooManyQuestions
	}
	answers, err := decide(ctx, policy, questions)
	if err != nil {
		return nil, err
	}
	refused := map[topic]*Denial{}
	for i, q := range questions {
		if answers[i] != nil {
			refused[topic{q.Action, q.Resource.Type, q.Resource.ID}] = answers[i]
		}
	}
	denials := make([]*Denial, len(groups))
	for i, needs := range groups {
		denials[i] = a.outsideGrant(needs)
		for _, n := range needs {
			for t := range n.topics {
				denials[i] = cmp.Or(denials[i], refused[t])
			}
		}
	}
	return denials, nil
}

// outsideGrant holds a service to the accounts of its grant, whatever a policy says.
func (a Asker) outsideGrant(needs []Need) *Denial {
	granted := a.Caller.Accounts
	if a.Caller.Kind != identity.Service || slices.Contains(granted, AllAccounts) {
		return nil
	}
	granted = slices.Sorted(slices.Values(granted))
	for _, n := range needs {
		if len(owners.Besides(n.accounts, granted)) > 0 {
			return &Denial{n.action, "account", []string{"the service principal's grant"}}
		}
	}
	return nil
}

// decide returns a Denial, or nil, for each question.
func decide(ctx context.Context, policy pdp.PDP, questions []pdp.Question) ([]*Denial, error) {
	denials := make([]*Denial, len(questions))
	if len(questions) == 0 {
		return denials, nil
	}
	decisions, err := policy.Decide(ctx, questions)
	if err == nil && len(decisions) != len(questions) {
		err = fmt.Errorf("%d questions got %d decisions", len(questions), len(decisions))
	}
	if err != nil {
		return nil, err
	}
	for i, decision := range decisions {
		if !decision.Allow {
			denials[i] = &Denial{questions[i].Action, questions[i].Resource.Type, decision.Rules}
		}
	}
	return denials, nil
}
