package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestPolicyTestSaysWhichRuleDecided(t *testing.T) {
	s := initialise(t, http.NotFoundHandler())
	gateway := []string{"-c", s.path("gateway.yaml")}
	expect := func(flags []string, code int, says string, prints ...string) {
		t.Helper()
		p := launch(t, append([]string{"policy", "test", s.path("policy-cases.yaml")}, flags...)...).expectExit(t, code, says)
		for _, want := range prints {
			if !strings.Contains(p.stdout.String(), want) {
				t.Errorf("%q is not in\n%s", want, &p.stdout)
			}
		}
	}
	expect(gateway, 0, "", "ok    the creator reads a task: allow (own-tasks)\n", "12 of 12 cases passed")
	expect(nil, 2, "--cedar")

	s.edit("policy.cedar", "resource.created_by_caller", "true")
	s.edit("policy.cedar", `"use-tools"`, `"renamed"`)
	expect([]string{"--cedar", s.path("policy.cedar")}, 1, "5 of 12 cases failed",
		"FAIL  a colleague may not read it: allow (own-tasks); expected deny\n",
		"FAIL  a caller uses a tool: allow (renamed); expected allow (use-tools)\n")

	s.edit("policy.cedar", "principal.roles", "principal.role")
	expect(gateway, 2, "attribute `role`")

	// A failure must not pass for the denial that a case expects.
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	s.write("gateway.yaml", "dev: true\npolicy: {authzen: {timeout: 1m, url: '"+server.URL+"'}}")
	s.write("policy-cases.yaml", "callers: {a: {}}\ncases: [{caller: a, action: list, resource: {type: route, id: /}, expect: deny}]")
	expect(gateway, 1, "status 404")
}
