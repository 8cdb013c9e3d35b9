package access

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/auth/policy/cedar"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func ids(n, length int) (list []string) {
	for i := range n {
		list = append(list, fmt.Sprintf("%0*d", length, i))
	}
	return list
}

// A countedPolicy has that many rules about accounts, and counts the questions that reach it.
type countedPolicy struct {
	*cedar.Policy
	asked int
}

func policyOf(rules int) *countedPolicy {
	text := "permit (principal, action, resource);\n" + strings.Repeat(`forbid (principal, action, resource is Account) when { resource.id like "*0x*" };`+"\n", rules)
	return &countedPolicy{Policy: testkit.Must(cedar.Parse("test", text))}
}

func (p *countedPolicy) Decide(ctx context.Context, questions []policy.Question) ([]policy.Decision, error) {
	p.asked += len(questions)
	return p.Policy.Decide(ctx, questions)
}

var someone = Asker{Caller: &identity.Caller{Kind: identity.User, Accounts: ids(5000, 19)}}

func TestDecisionPastItsBudgetIsRefusedUnasked(t *testing.T) {
	for name, c := range map[string]struct {
		rules    int
		accounts []string
		refusal  string
	}{
		"the most that a request may name": {20, ids(5000, 19), ""},
		"a large policy":                   {1000, ids(5, 19), ""},
		"too many questions":               {0, ids(MaxQuestions+1, 5), "60000 decisions"},
		"too many steps":                   {1000, ids(5000, 512), "steps"},
	} {
		policy := policyOf(c.rules)
		_, err := someone.Decide(t.Context(), policy, []Need{{action: request, accounts: c.accounts}})
		if c.refusal == "" && (err != nil || policy.asked != len(c.accounts)) ||
			c.refusal != "" && (!errors.Is(err, ErrTooComplex) || !strings.Contains(err.Error(), c.refusal) || policy.asked > 0) {
			t.Errorf("%s: got %v after %d questions", name, err, policy.asked)
		}
	}
}

func TestDecisionStopsWhenTheCallerLeaves(t *testing.T) {
	left, leave := context.WithCancel(t.Context())
	leave()
	policy := policyOf(1)
	if _, err := someone.Decide(left, policy, []Need{{action: request, accounts: ids(5000, 19)}}); !errors.Is(err, context.Canceled) || policy.asked > 0 {
		t.Errorf("got %v after %d questions", err, policy.asked)
	}
}

func TestRecheckDoesNotRepeatTheSubjectForEachQuestion(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	one, _ := someone.digest([]Need{{action: request, accounts: someone.Caller.Accounts}})
	runtime.ReadMemStats(&after)
	other, _ := someone.digest([]Need{{action: request, accounts: someone.Caller.Accounts[1:]}})
	if used := after.TotalAlloc - before.TotalAlloc; used > 4<<20 || one == other {
		t.Errorf("it took %d bytes, and tells them apart: %v", used, one != other)
	}
}

func TestTasksOfOneCallHaveABound(t *testing.T) {
	task, read := owners.Entry{Accounts: ids(5000, 512)}, 0
	for load := Load(0); read < 1000 && load.Add(task) == nil; {
		read++
	}
	if read != 12 {
		t.Errorf("%d tasks of 2.5 MiB were read", read)
	}
	if err := CheckGrowth(owners.Entry{Bound: owners.Bound{Customers: ids(MaxQuestions-5000, 6)}}, nil, owners.Bound{Customers: ids(5000, 7)}); !errors.Is(err, ErrTooComplex) {
		t.Errorf("a task grew past what can be decided again: %v", err)
	}
}

// BenchmarkDecisionAtItsBudget is just within the steps, by short IDs and by long ones.
func BenchmarkDecisionAtItsBudget(b *testing.B) {
	for length, rules := range map[int]int{19: 560, 512: 32} {
		policy, needs := policyOf(rules), []Need{{action: request, accounts: ids(5000, length)}}
		b.Run(fmt.Sprint(length, " bytes"), func(b *testing.B) {
			for b.Loop() {
				testkit.Must(someone.Decide(b.Context(), policy, needs))
			}
		})
	}
}
