package access

import (
	"context"
	"fmt"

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
	return decide(ctx, policy, questions, ends)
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
