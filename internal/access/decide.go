package access

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/identity"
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
	count := 0
	for _, needs := range groups {
		for _, n := range needs {
			count += 1 + len(n.accounts)
		}
	}
	if count > MaxQuestions {
		return nil, ErrTooManyQuestions
	}
	questions, ends := a.Questions(groups...)
	denials, err := decide(ctx, policy, questions, ends)
	for i := range denials {
		denials[i] = cmp.Or(a.outsideGrant(groups[i]), denials[i])
	}
	return denials, err
}

// outsideGrant holds a service to the accounts of its grant, whatever a policy says.
func (a Asker) outsideGrant(needs []Need) *Denial {
	granted := a.Caller.Accounts
	if a.Caller.Kind != identity.Service || slices.Contains(granted, AllAccounts) {
		return nil
	}
	for _, n := range needs {
		if slices.ContainsFunc(n.accounts, func(account string) bool { return !slices.Contains(granted, account) }) {
			return &Denial{n.action, "account", []string{"the service principal's grant"}}
		}
	}
	return nil
}

func decide(ctx context.Context, policy pdp.PDP, questions []pdp.Question, ends []int) ([]*Denial, error) {
	denials := make([]*Denial, len(ends))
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
	group := 0
	for i, decision := range decisions {
		for i >= ends[group] {
			group++
		}
		if !decision.Allow && denials[group] == nil {
			denials[group] = &Denial{questions[i].Action, questions[i].Resource.Type, decision.Rules}
		}
	}
	return denials, nil
}
