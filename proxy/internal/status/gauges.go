package status

import "github.com/prometheus/client_golang/prometheus"

// gauges reports a State, and the checks, at each scrape.
type gauges struct{ *Monitor }

// Describe leaves the collector unchecked, as a reload changes its series.
func (gauges) Describe(chan<- *prometheus.Desc) {}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- constant(name, help, prometheus.GaugeValue, value, labels)
	}
	s := g.state()
	out <- constant("qifeng_events_total", "Events put into streams.", prometheus.CounterValue, float64(s.Events), nil)
	for _, h := range g.health(s) {
		gauge("qifeng_ready", "1 while a readiness check passes.", oneIf(h.Error == ""), prometheus.Labels{"check": h.Name})
	}
	gauge("qifeng_ledger_lag_seconds", "How long a durable write takes now.", g.ledgerLag().Seconds(), nil)
	gauge("qifeng_gateways", "Gateways on this ledger, as this one counts them.", float64(s.Gateways), nil)
	gauge("qifeng_cancellations_pending", "Tasks that lost their authority, and are still to be cancelled.", float64(s.Recalls), nil)
	gauge("qifeng_recorders", "Tasks being recorded, and sends that may become one.", float64(s.Recorders), nil)
	gauge("qifeng_recorders_limit", "The most recorders.", float64(s.RecorderLimit), nil)
	for app, bytes := range s.Memory {
		gauge("qifeng_memory_held_bytes", "What an app's open calls hold of limits.memory.", float64(bytes), prometheus.Labels{"app": app})
	}
	gauge("qifeng_memory_limit_bytes", "limits.memory.", float64(s.MemoryLimit), nil)

	gauge("qifeng_seal_queue", "Seals that wait for a batch.", float64(s.Signing.Queued), nil)
	gauge("qifeng_seal_queue_limit", "The most seals that may wait. From half of this, new calls are refused.", float64(s.Signing.QueueLimit), nil)
	for _, d := range s.Signing.Devices {
		gauge("qifeng_device_up", "1 while a device is in use.", oneIf(d.Fault == nil), prometheus.Labels{"device": d.Name, "key": d.Key.String()})
		for state, n := range map[string]int{"idle": d.Idle, "busy": d.Busy, "hung": d.Hung} {
			gauge("qifeng_device_sessions", "A device's sessions.", float64(n), prometheus.Labels{"device": d.Name, "key": d.Key.String(), "state": state})
		}
	}

	for _, r := range s.Routes {
		gauge("qifeng_upstream_failing", "1 if a route's upstream failed the latest call that it was given.", oneIf(r.failing()), prometheus.Labels{"route": r.Path})
		gauge("qifeng_upstream_calls", "Calls under way at a route's upstream.", float64(r.Calls), prometheus.Labels{"route": r.Path})
		for _, server := range r.Servers {
			labels := prometheus.Labels{"route": r.Path, "server": server.Name}
			gauge("qifeng_server_up", "1 if a gathered server's latest poll succeeded. Otherwise its tools are hidden.", oneIf(server.Up), labels)
			gauge("qifeng_server_tools", "Tools that a gathered server offers, and that have a pin or need none.", float64(server.Tools), labels)
			gauge("qifeng_server_calls", "Calls under way at a gathered server.", float64(server.Calls), labels)
		}
	}
	for route, tools := range s.ChangedTools {
		gauge("qifeng_tools_changed", "Tools, prompts, resource templates and agent cards that differ from their pins.", float64(len(tools)), prometheus.Labels{"route": route})
	}
	for _, index := range s.Indexes {
		route := prometheus.Labels{"route": index.Route}
		gauge("qifeng_search_tools", "Tools in a route's index.", float64(index.Tools), route)
		out <- constant("qifeng_search_updates_total", "Tools that were added to a route's index, replaced or removed.", prometheus.CounterValue, float64(index.Updates), route)
	}
	for what, at := range s.Expiries {
		gauge("qifeng_expiry_timestamp_seconds", "When a key, certificate, CRL or grant runs out.", float64(at.Unix()), prometheus.Labels{"kind": what.Kind, "name": what.Name})
	}
	for _, other := range s.Gauges {
		gauge(other.Name, other.Help, other.Value, nil)
	}
	gauge("qifeng_config_info", "The config in force.", 1, prometheus.Labels{"version": s.ConfigVersion})
	gauge("qifeng_config_reload_ok", "0 if the latest reload was refused.", oneIf(s.ReloadError == nil), nil)
	if !s.Reloaded.IsZero() {
		gauge("qifeng_config_reload_timestamp_seconds", "When a reload was last tried.", float64(s.Reloaded.Unix()), nil)
	}
}

func constant(name, help string, kind prometheus.ValueType, value float64, labels prometheus.Labels) prometheus.Metric {
	description := prometheus.NewDesc(name, help, nil, labels)
	metric, err := prometheus.NewConstMetric(description, kind, value)
	if err != nil { // a name in a certificate need not be UTF-8
		return prometheus.NewInvalidMetric(description, err)
	}
	return metric
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
