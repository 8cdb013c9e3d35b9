package check_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/ops/check"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func savedOnWindows(t *testing.T, text string) (path string) {
	path = filepath.Join(t.TempDir(), "cases.yaml")
	if err := os.WriteFile(path, []byte("\ufeff\r\n"+strings.ReplaceAll(text, "\n", "\r\n")+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

const oneCase = `callers:
  a: {app: p, tenant: t, branch: 0571, accounts: [0012, 62220200000000000001234, 1.10]}
  b: {app: q, tenant: t, id: a}
cases:
  - caller: a
    action: read
    resource: {type: task, id: 007}
    owner: b
    context: {proof: dpop}
    expect: deny
`

func TestPolicyCasesKeepTextAsTyped(t *testing.T) {
	c := testkit.Must(check.LoadPolicyCases(savedOnWindows(t, oneCase)))[0]
	caller := c.Question.Subject.Properties
	got := []any{c.Name, c.Allow, len(caller), caller["branch"], caller["accounts"], c.Question.Resource.Properties, c.Question.Context}
	want := []any{
		"a: read on task 007", false, len(policy.SubjectProperties), "0571", []string{"0012", "62220200000000000001234", "1.10"},
		policy.Properties{"owner_app": "q", "owner_tenant": "t", "owner_subject": "a", "created_by_caller": false},
		policy.Properties{"proof": "dpop", "address": "", "route": "", "operation": "", "level": "", "impact": ""},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestPolicyCaseErrorsNameLineAndKey(t *testing.T) {
	for _, m := range []struct{ old, replacement, want string }{
		{"branch:", "brnach:", `:3: callers.a.brnach: "brnach" is not one of`},
		{"branch: 0571", "roles: admin", ":3: callers.a.roles: must be a list"},
		{"branch: 0571", "branch: [1]", ":3: callers.a.branch: must be text"},
		{"branch: 0571", "branch: {a: b}", "must be text, or a list"},
		{"branch: 0571", "type: robot", ":3: callers.a.type: "},
		{"caller: a", "caller: c", `:6: cases[0].caller: "c" is not one of [a b]`},
		{"action: read", "action: raed", ":7: cases[0].action: "},
		{"type: task", "type: tool", `:8: cases[0].resource.type: "tool" is not one of [task account]`},
		{", id: 007", "", ":8: cases[0].resource.id: is missing"},
		{"type: task", "type: account", ":9: cases[0].owner: only a task"},
		{"    owner: b\n", "", ":6: cases[0].owner: "},
		{"proof: dpop", "address: here", ":10: cases[0].context.address: "},
		{"expect: deny", "expect: no", ":11: cases[0].expect: "},
		{"expect:", "expected:", ":11: cases[0].expected: unknown key"},
		{oneCase, "cases: []", "cases: needs at least one"},
	} {
		_, err := check.LoadPolicyCases(savedOnWindows(t, strings.Replace(oneCase, m.old, m.replacement, 1)))
		if err == nil || !strings.Contains(err.Error(), m.want) {
			t.Errorf("got  %v\nwant %s", err, m.want)
		}
	}
}
