package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
)

// A Route is one of the config's, and what callers' requests have shown of its upstream.
type Route struct {
	Path     string `json:"path"`
	Kind     string `json:"kind"`
	Encrypts bool   `json:"encrypts"`
	// Upstream has no user and no query, which may be secrets.
	Upstream string `json:"upstream"`
	// Answered and Failed are the latest of each under this config.
	Answered time.Time `json:"answered,omitzero"`
	Failed   time.Time `json:"failed,omitzero"`
	Calls    int       `json:"upstream_calls"` // under way
	MaxCalls int       `json:"upstream_limit"`
	Servers  []Server  `json:"-"`
}

// A Server is one of those that a route gathers.
type Server struct {
	Name                   string
	Up                     bool
	Tools, Calls, MaxCalls int
}

// Gather gives a route its servers, which the page sums up.
func (r *Route) Gather(servers []Server) {
	const maxNamed = 10
	var down []string
	r.Servers, r.MaxCalls = servers, 0
	for _, server := range servers {
		if r.MaxCalls += server.MaxCalls; !server.Up {
			down = append(down, server.Name)
		}
	}
	if r.Upstream = fmt.Sprintf("%d/%d", len(servers)-len(down), len(servers)); len(down) > maxNamed {
		down = append(down[:maxNamed], "…")
	}
	if down != nil {
		r.Upstream += " ✕ " + strings.Join(down, ", ")
	}
}

func (r Route) failing() bool { return r.Failed.After(r.Answered) }

// traffic is that of one route or app, since the start.
type traffic struct {
	Calls  float64  `json:"calls"`
	Errors float64  `json:"errors"`
	P50    *float64 `json:"p50"`
	P99    *float64 `json:"p99"`
}

type routeRow struct {
	Route
	Failing bool    `json:"failing"`
	Traffic traffic `json:"traffic"`
}

type appRow struct {
	App     string  `json:"app"`
	Traffic traffic `json:"traffic"`
}

// rows returns every route in the config's order, and the apps that have called, the busiest first.
func (m *Monitor) rows(s State) (routes []routeRow, apps []appRow) {
	families, _ := m.registry.Gather() // only a collector of one's own can fail
	byRoute, byApp := trafficBy("route", callSeconds, families), trafficBy("app", appSeconds, families)
	for _, route := range s.Routes {
		routes = append(routes, routeRow{route, route.failing(), byRoute[route.Path]})
	}
	for _, app := range slices.Sorted(maps.Keys(byApp)) {
		apps = append(apps, appRow{app, byApp[app]})
	}
	slices.SortStableFunc(apps, func(a, b appRow) int { return cmp.Compare(b.Traffic.Calls, a.Traffic.Calls) })
	return routes, apps
}

func trafficBy(label, histogram string, families []*dto.MetricFamily) map[string]traffic {
	all := map[string]traffic{}
	for _, family := range families {
		if family.GetName() != histogram && family.GetName() != callErrors {
			continue
		}
		for _, metric := range family.GetMetric() {
			labels := metric.GetLabel()
			name := labels[slices.IndexFunc(labels, func(l *dto.LabelPair) bool { return l.GetName() == label })].GetValue()
			t := all[name]
			if t.Errors += metric.GetCounter().GetValue(); family.GetName() == histogram {
				took := make(distribution, len(seconds)+1)
				took.add(metric.GetHistogram())
				t.Calls, t.P50, t.P99 = took.total(), took.quantile(.5), took.quantile(.99)
			}
			all[name] = t
		}
	}
	return all
}
