package config_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// gathering returns the start of the routes, with one that has these keys.
func gathering(keys string) string {
	return "\nroutes:\n  - {path: /all, kind: mcp, " + strings.ReplaceAll(keys, "URL", "upstream: 'http://127.0.0.1:1/mcp'") + "}"
}

func TestServersThatCouldBeConfusedAreRefused(t *testing.T) {
	for keys, want := range map[string]string{
		"servers: []": "servers: must list from 1",
		"servers: [{name: loans, URL}, {name: loans_retail, URL}]":                                    `servers[1].prefix: "loans_retail_" and the prefix "loans_" of loans could begin`,
		"servers: [{name: a, prefix: xy, URL}, {name: b, prefix: X, URL}]":                            "servers[1].prefix: \"X\" and the prefix",
		"servers: [{name: a, URL}, {name: A, prefix: b, URL}]":                                        `servers[1].name: "a" names another server`,
		"servers: [{name: ../a, URL}]":                                                                "servers[0].name: must have",
		"servers: [{URL}]":                                                                            "servers[0].name: must have",
		"servers: [{name: a, prefix: 'a＿', URL}]":                                                     "servers[0].prefix: must have",
		"servers: [{name: search, URL}]":                                                              "the gateway's own tool search_tools",
		"servers: [{name: a}]":                                                                        "servers[0].upstream: ",
		"servers: [{name: a, URL, tls: {server_name: x}}]":                                            "servers[0].tls: is not used",
		"servers: [{name: a, URL}], URL":                                                              "upstream: is not used with servers",
		"servers: [{name: a, URL}], catalogue: {pins: policy.cedar}":                                  "pins: must be a folder",
		"servers: [{name: a, URL}]}\n  - {path: /raw, kind: http, methods: [POST], URL":               "would carry calls past",
		"servers: [{name: a, URL}]}\n  - {path: /pay, kind: mcp, class: {level: A2, impact: L3}, URL": "a is at the upstream of a route that is classed L3",
	} {
		path, _ := edited(t, devsetup.GatewayFile, strings.NewReplacer("\nroutes:", gathering(keys)).Replace)
		if _, err := config.LoadUpstreams(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", keys, err, want)
		}
	}
}

func TestANameFindsItsServerAlsoOnAFormerRoute(t *testing.T) {
	path, _ := edited(t, devsetup.GatewayFile, strings.NewReplacer("\nroutes:", gathering("servers: [{name: b, URL}, {name: ab, URL}, {name: z, prefix: a., URL}]")).Replace)
	cfg := testkit.Must(config.LoadGateway(path))
	route := cfg.Routes[0]
	former, _, err := cfg.FormerRoute(cfg.AddressOf(route))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"a.x": "z", "ab_b_x": "ab", "b_!": "b", "b_": "", "B_x": "", "a_x": "", "": "", "c": ""} {
		got, place := "", route.ServerOf(name)
		if place >= 0 {
			got = route.Servers[place].Server.Name
		}
		if got != want || former.ServerOf(name) != place || place >= 0 && !reflect.DeepEqual(former.Servers[place].Upstream, route.Servers[place].Upstream) {
			t.Errorf("%q is at %q, want %q", name, got, want)
		}
	}
}
