package access

import (
	"errors"
	"fmt"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
)

// What deciding one call may take. Each is counted before the work is done, so the same call always gets the same answer.
const (
	// MaxQuestions is of different questions.
	MaxQuestions = 60000
	// maxSteps is of the PDP's own, if it can tell them.
	maxSteps = 20_000_000
	// maxWeight is of all the tasks that a call is about. Going through their accounts is linear in it.
	maxWeight = 32 << 20
)

// ErrTooComplex says that deciding a call would exceed the budget.
var ErrTooComplex = errors.New("this call names too much to be decided at once")

var (
	errQuestions = fmt.Errorf("%w: it would take more than %d decisions", ErrTooComplex, MaxQuestions)
	errSteps     = fmt.Errorf("%w: the policy would take more than %d steps", ErrTooComplex, maxSteps)
	errWeight    = fmt.Errorf("%w: its tasks hold more than %d MiB of accounts, customers and amounts", ErrTooComplex, maxWeight>>20)
)

// A Load is the weight of the tasks that have been read for a call.
type Load int

// Add counts one more.
func (l *Load) Add(task owners.Entry) error {
	if *l += Load(task.Weight()); *l > maxWeight {
		return errWeight
	}
	return nil
}

// CheckGrowth refuses input after which a task could not be decided again.
func CheckGrowth(task owners.Entry, accounts []string, more owners.Bound) error {
	if bound := task.Bound.With(more); len(accounts)+len(bound.Customers)+len(bound.Amounts) >= MaxQuestions {
		return errQuestions
	}
	return nil
}

func checkSteps(pdp policy.PDP, questions []policy.Question) error {
	estimator, estimates := pdp.(policy.Estimator)
	for i, steps := 0, 0; estimates && i < len(questions); i++ {
		if steps += estimator.Steps(questions[i]); steps > maxSteps {
			return errSteps
		}
	}
	return nil
}
