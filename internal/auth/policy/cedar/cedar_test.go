package cedar_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/auth/policy/cedar"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const permitAll = `@id("all") permit (principal, action, resource);` + "\n"

func starter() *cedar.Policy { return testkit.Must(cedar.Load("../../../dev/devsetup/policy.cedar")) }

func with(empty, given policy.Properties) policy.Properties {
	all := maps.Clone(empty)
	maps.Copy(all, given)
	return all
}

func user(id string, accounts ...string) *policy.Entity {
	return &policy.Entity{Type: "user", ID: id, Properties: with(policy.SubjectProperties, policy.Properties{
		"app": "demo-partner", "tenant": "acme", "channel": "open-api", "branch": "0571", "auth_strength": "mfa",
		"roles": []string{"clerk"}, "scopes": []string{"accounts", "payments"}, "accounts": accounts,
	})}
}

func from(address string) policy.Properties {
	return policy.Properties{"proof": "dpop", "address": address, "route": "/mcp", "operation": "tools/call", "level": "A2", "impact": "L1"}
}

func callTool() policy.Question {
	return policy.Question{Subject: user("u1", "a1"), Action: "call_tool", Resource: policy.Entity{Type: "tool", ID: "pay"}, Context: from("10.1.2.3")}
}

func decide(t *testing.T, text string, q policy.Question) policy.Decision {
	t.Helper()
	pdp, err := cedar.Parse("p.cedar", text)
	if err != nil {
		t.Fatal(err)
	}
	return testkit.Must(pdp.Decide(t.Context(), []policy.Question{q}))[0]
}

func TestDecisionsNameTheirRules(t *testing.T) {
	for text, want := range map[string]policy.Decision{
		permitAll + "permit (principal, action, resource is Tool);":                  {Allow: true, Rules: []string{"all", "line 2"}},
		permitAll + `@id("no") forbid (principal is User, action, resource);`:        {Rules: []string{"no"}},
		permitAll + `forbid (principal, action == Action::"cancel", resource);`:      {Allow: true, Rules: []string{"all"}},
		permitAll + `forbid (principal, action in [Action::"call_tool"], resource);`: {Rules: []string{"line 2"}},
		"permit (principal is Service, action, resource);":                           {},
	} {
		if got := decide(t, text, callTool()); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", text, got)
		}
	}
}

// Only what a policy reads is converted, so each way of reading is tried alone.
func TestRulesSeeEveryFact(t *testing.T) {
	for _, condition := range []string{
		`principal == User::"u1"`, `principal.id like "u*"`, `principal["tenant"] == "acme"`, `principal has branch`,
		`principal.roles.contains("clerk")`, `principal.accounts.contains("a1")`, `principal.actor == ""`,
		`{who: principal}.who.app == "demo-partner"`, `(if resource.id == "pay" then principal else principal).branch == "0571"`,
		`User::"u1".channel == "open-api"`, `resource == Tool::"pay"`, `action == Action::"call_tool"`,
		`context.proof == "dpop"`, `context has route`, `context.address.isInRange(ip("10.0.0.0/8"))`,
		`context == {proof: "dpop", address: ip("10.1.2.3"), route: "/mcp", operation: "tools/call", level: "A2", impact: "L1"}`,
	} {
		for keyword, want := range map[string]bool{"when": true, "unless": false} {
			got := decide(t, fmt.Sprintf("permit (principal is User, action, resource) %s { %s };", keyword, condition), callTool())
			if got.Allow != want || !want && got.Rules != nil {
				t.Errorf("%s %s: got %+v", keyword, condition, got)
			}
		}
	}
}

func TestARuleThatFailsDenies(t *testing.T) {
	nowhere := callTool()
	nowhere.Context = from("")
	for _, condition := range []string{`context.address.isLoopback()`, `User::"other".tenant == "acme"`, `9223372036854775807 + 1 < 0`} {
		got := decide(t, permitAll+"forbid (principal, action, resource) when { "+condition+" };", nowhere)
		if got.Allow || len(got.Rules) != 1 || !strings.HasPrefix(got.Rules[0], "line 2 (failed: ") {
			t.Errorf("%s: got %+v", condition, got)
		}
	}
}

func TestMistakesNameTheLine(t *testing.T) {
	when := func(condition string) string {
		return "forbid (principal, action, resource) when { " + condition + " };"
	}
	for rule, want := range map[string]string{
		"forbid (principal, action, resource)": "",
		"deny (principal, action, resource);":  "deny",
		permitAll:                              `also called "all"`,
		`forbid (principal, action == Action::"cancle", resource);`:             "cancle",
		`forbid (principal is user, action, resource);`:                         "user",
		`forbid (principal, action == Action::"call_tool", resource is Route);`: "action",
		`forbid (principal in Group::"g", action, resource);`:                   "Group",
		when(`action == Action::"raed"`):                                        "raed",
		when(`resource is Acount`):                                              "Acount",
		when(`principal.role.contains("x")`):                                    "role",
		when(`principal has role && principal.role == "x"`):                     "role",
		when(`principal.hasTag("x")`):                                           "tags",
		when(`principal.roles == "clerk"`):                                      "compatible",
		when(`context.address == "10.1.2.3"`):                                   "compatible",
		when(`resource.owner_tenant == "acme"`):                                 "owner_tenant",
	} {
		_, err := cedar.Parse("p.cedar", permitAll+rule)
		if err == nil || !strings.HasPrefix(err.Error(), "p.cedar:2: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v", rule, err)
		}
	}
	if _, err := cedar.Parse("p.cedar", "// nothing\n"); err == nil || !strings.Contains(err.Error(), "no rules") {
		t.Errorf("got %v", err)
	}
}

func TestBadQuestionsFailTheWholeBatch(t *testing.T) {
	for want, spoil := range map[string]func(*policy.Question){
		"not an action": func(q *policy.Question) { q.Action = "fly" },
		"no subject":    func(q *policy.Question) { q.Subject = nil },
		"not a type":    func(q *policy.Question) { q.Subject.Type = "User" },
		"float64":       func(q *policy.Question) { q.Subject.Properties["accounts"], q.Resource.Type = 1.5, "account" },
	} {
		questions := []policy.Question{callTool(), callTool()}
		spoil(&questions[1])
		if got, err := starter().Decide(t.Context(), questions); got != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, %v", want, got, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := starter().Decide(ctx, []policy.Question{callTool()}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestVersionFollowsTheText(t *testing.T) {
	version := func(file, text string) string { return testkit.Must(cedar.Parse(file, text)).Version() }
	if v := version("a", permitAll); len(v) != 16 || v != version("b", permitAll) || v == version("a", permitAll+"// changed") {
		t.Errorf("got %s", v)
	}
}

func TestNoFactLeaksToTheNextQuestion(t *testing.T) {
	pdp := testkit.Must(cedar.Parse("p.cedar",
		`permit (principal, action, resource) when { principal.accounts.contains(resource.id) && context.address.isLoopback() };`))
	subjects := []*policy.Entity{user("u1", "a1"), user("u1", "a2"), user("u2", "a1", "a2"), user("u3")}
	contexts := []policy.Properties{from("127.0.0.1"), from("10.1.2.3"), nil}
	var group sync.WaitGroup
	for seed := range uint64(4) {
		group.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			questions := make([]policy.Question, 300)
			for i := range questions {
				account := policy.Entity{Type: "account", ID: fmt.Sprint("a", 1+random.IntN(2))}
				questions[i] = policy.Question{Subject: subjects[random.IntN(4)], Action: "read", Resource: account, Context: contexts[random.IntN(3)]}
			}
			for i, got := range testkit.Must(pdp.Decide(t.Context(), questions)) {
				q := questions[i]
				if got.Allow != (slices.Contains(q.Subject.Properties["accounts"].([]string), q.Resource.ID) && q.Context["address"] == "127.0.0.1") {
					t.Errorf("seed %d, question %d: got %+v", seed, i, got)
				}
			}
		})
	}
	group.Wait()
}

// Each is one call's questions, under the starter policy.
func BenchmarkDecide(b *testing.B) {
	ask := func(resource policy.Entity, accounts int, actions ...string) (questions []policy.Question) {
		held := make([]string, accounts)
		for i := range held {
			held[i] = fmt.Sprintf("62220200%08d", i)
		}
		subject, circumstance := user("u1", held...), from("10.1.2.3")
		for _, action := range actions {
			questions = append(questions, policy.Question{Subject: subject, Action: action, Resource: resource, Context: circumstance})
			for _, id := range held {
				questions = append(questions, policy.Question{Subject: subject, Action: action, Resource: policy.Entity{Type: "account", ID: id}, Context: circumstance})
			}
		}
		return questions
	}
	task := policy.Entity{Type: "task", ID: "t1", Properties: with(policy.TaskProperties, policy.Properties{"created_by_caller": true})}
	pdp := starter()
	for _, call := range []struct {
		name      string
		questions []policy.Question
	}{
		{"request", ask(policy.Entity{Type: "route", ID: "/http/"}, 0, "request")},
		{"tool_on_1_account", ask(policy.Entity{Type: "tool", ID: "balance"}, 1, "call_tool")},
		{"task_on_2_accounts", ask(task, 2, "read", "fetch_artifacts")},
		{"task_on_100_accounts", ask(task, 100, "read", "fetch_artifacts")},
	} {
		b.Run(call.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				decisions, err := pdp.Decide(b.Context(), call.questions)
				if err != nil || !decisions[0].Allow || !decisions[len(decisions)-1].Allow {
					b.Fatal(decisions, err)
				}
			}
		})
	}
}
