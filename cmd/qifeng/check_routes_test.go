package main

import (
	"fmt"
	"net/http"
	"regexp"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestCheckFailsWhereNoCallCouldWork(t *testing.T) {
	for says, upstream := range map[string]http.HandlerFunc{
		"answers MCP requests with status 404": http.NotFound,
		`the redirect 307 to "/mcp/"`: func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, r.URL.Path+"/", http.StatusTemporaryRedirect)
		},
		"status 500": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(500) },
	} {
		check := launch(t, "check", "-c", initialise(t, upstream).path("gateway.yaml")).expectExit(t, 1, "checks failed")
		if !regexp.MustCompile(`FAIL +route /mcp: .*` + regexp.QuoteMeta(says)).MatchString(check.stdout.String()) {
			t.Errorf("check does not say %s:\n%s", says, &check.stdout)
		}
	}
}

func TestInitTakesAServerByItsBaseOrItsMCPEndpoint(t *testing.T) {
	for given, want := range map[string]string{
		"http://host":                    "http://host/mcp http://host/a2a/",
		"http://mcp":                     "http://mcp/mcp http://mcp/a2a/",
		"http://host/api/":               "http://host/api/mcp http://host/api/a2a/",
		"http://host/api/mcp/":           "http://host/api/mcp/ http://host/api/a2a/",
		"http://host/mcp?toolsets=rates": "http://host/mcp?toolsets=rates http://host/a2a/",
	} {
		routes := testkit.Must(config.LoadUpstreams(initialise(t, nil, "--upstream", given).path("gateway.yaml"))).Routes
		if got := fmt.Sprint(routes[0].Upstream, routes[1].Upstream); got != want {
			t.Errorf("%s gave %s", given, got)
		}
	}
}
