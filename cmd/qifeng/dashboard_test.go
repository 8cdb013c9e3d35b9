package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestTrafficIsCountedByAppAndRouteAsTheDashboardAsks(t *testing.T) {
	t.Parallel()
	bank := http.NewServeMux()
	bank.Handle("/http/", newTicker())
	bank.HandleFunc("/http/broken", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	s := initialise(t, bank)
	s.sealWith(s.simulate(t.TempDir(), "bank/sign.key.pem"))
	s.edit("gateway.yaml", "- public_key: partner/sign.pub.pem", "- {public_key: partner/sign.pub.pem, not_after: 2100-01-01}")
	o := s.operate()

	testbed.Dial(t, s.gateway).Send(testbed.Sign(s.partner, "GET", "/http/silent", "").Wire())
	s.send(testbed.Sign(s.partner, "GET", "/http/whole", ""))
	o.awaitMetrics(`upstream_failing{route="/http/"} 0`, `upstream_calls{route="/http/"} \d`)
	s.send(testbed.Sign(s.partner, "GET", "/http/broken", ""))
	stranger := *s.partner
	for i := range 3 {
		stranger.AppID = fmt.Sprint("made-up-", i)
		s.send(testbed.Sign(&stranger, "GET", "/http/whole", ""))
		s.send(testbed.Sign(s.partner, "GET", fmt.Sprint("/made-up-", i), ""))
	}
	o.awaitMetrics(`app_calls_total{app="demo-partner",route="/http/",status="2xx"} 2`, `app_calls_total{app="demo-partner",route="/http/",status="5xx"} 1`,
		`call_errors_total{app="demo-partner",code="upstream_5xx",route="/http/"} 1`, `call_errors_total{app="demo-partner",code="no_route",route=""} 3`,
		`app_call_duration_seconds_count{app="demo-partner"} 6`, `upstream_failing{route="/http/"} 1`)
	metrics := o.get("/metrics", 200)
	if strings.Contains(metrics, "made-up") {
		t.Error("a caller has made a series")
	}

	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	succeed(t, json.Unmarshal([]byte(source("deploy/dashboard.json")), &dashboard))
	requireSeries := func(name string, labels ...string) {
		series := regexp.MustCompile(`(?m)^` + name + `[{ ].*`).FindString(metrics)
		lacks := func(label string) bool {
			return label != "job" && !regexp.MustCompile(`[{,]`+label+`=`).MatchString(series)
		} // Prometheus adds job
		if series == "" || slices.ContainsFunc(labels, lacks) {
			t.Errorf("the dashboard asks for %s with %v, and the gateway has %q", name, labels, series)
		}
	}
	var rules []map[string]string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			var labels []string
			for _, used := range regexp.MustCompile(`by \((.*?)\)|(\w+)=~?"|{{(\w+)}}`).FindAllStringSubmatch(target.Expr+target.LegendFormat, -1) {
				labels = append(labels, strings.Split(used[1]+used[2]+used[3], ", ")...)
			}
			requireSeries(regexp.MustCompile(`(\w+){`).FindStringSubmatch(target.Expr)[1], labels...)
			rules = append(rules, map[string]string{"record": fmt.Sprint("panel", len(rules)), "expr": strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")})
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			asked := regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`).FindStringSubmatch(variable.Query)
			requireSeries(asked[1], asked[2])
		}
	}
	if len(rules) < 15 {
		t.Errorf("only %d queries were found", len(rules))
	}
	promtool(t, "", "check", "rules", s.write("queries.yml", `{"groups": [{"name": "dashboard", "rules": `+string(testkit.Must(json.Marshal(rules)))+`}]}`))
}
