package access

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

// A Denial says which question was refused. It names no account, as it is logged.
type Denial struct {
	Action, Resource string
	Rules            []string
}

func (d *Denial) Error() string {
	return fmt.Sprintf("the policy refuses %s on this %s (rules: %q)", d.Action, d.Resource, d.Rules)
}

// Decide returns a Denial, or nil, for each group of needs. It fails with ErrTooComplex
// before the policy is asked, and gives up when ctx ends.
func (a Asker) Decide(ctx context.Context, pdp policy.PDP, groups ...[]Need) ([]*Denial, error) {
	questions, err := a.questions(ctx, slices.Concat(groups...))
	if err == nil {
		err = checkSteps(pdp, questions)
	}
	if err != nil {
		return nil, err
	}
	answers, err := decide(ctx, pdp, questions)
	if err != nil {
		return nil, err
	}
	refused := map[topic]*Denial{}
	for i, q := range questions {
		if answers[i] != nil {
			refused[topicOf(q)] = answers[i]
		}
	}
	denials, grant := make([]*Denial, len(groups)), a.grant()
	for i, needs := range groups {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		denials[i] = grant.check(needs)
		for _, n := range needs {
			for t := range n.topics {
				denials[i] = cmp.Or(denials[i], refused[t])
			}
		}
	}
	return denials, nil
}

// A grant holds a service to its accounts, whatever a policy says. It is nil for a caller that only the policy holds.
type grant map[string]bool

func (a Asker) grant() grant {
	if a.Caller.Kind != identity.Service || slices.Contains(a.Caller.Accounts, AllAccounts) {
		return nil
	}
	g := make(grant, len(a.Caller.Accounts))
	for _, account := range a.Caller.Accounts {
		g[account] = true
	}
	return g
}

func (g grant) check(needs []Need) *Denial {
	for _, n := range needs {
		if g != nil && slices.ContainsFunc(n.accounts, func(account string) bool { return !g[account] }) {
			return &Denial{n.action, "account", []string{"the service principal's grant"}}
		}
	}
	return nil
}

// decide returns a Denial, or nil, for each question.
func decide(ctx context.Context, pdp policy.PDP, questions []policy.Question) ([]*Denial, error) {
	denials := make([]*Denial, len(questions))
	if len(questions) == 0 {
		return denials, nil
	}
	decisions, err := pdp.Decide(ctx, questions)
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
