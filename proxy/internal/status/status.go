package status

import (
	"cmp"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
)

const maxRevoked = 100

// Status is what the status page shows. Its JSON is for that page alone.
type Status struct {
	Now           time.Time `json:"now"`
	Started       time.Time `json:"started"`
	ConfigVersion string    `json:"config_version"`
	Reloaded      time.Time `json:"reloaded,omitzero"`
	ReloadError   string    `json:"reload_error,omitempty"`

	Health        []Health            `json:"health"`
	Routes        []routeRow          `json:"routes"`
	Apps          []appRow            `json:"apps"`
	Devices       []device            `json:"devices"`
	Queued        int                 `json:"queued"`
	Recorders     int                 `json:"recorders"`
	RecorderLimit int                 `json:"recorder_limit"`
	History       []Sample            `json:"history"`
	Streams       map[string]int      `json:"streams"`
	ChangedTools  map[string][]string `json:"changed_tools"`
	Expiries      []expiry            `json:"expiries"` // soonest first
	Gauges        []live.Gauge        `json:"gauges"`
	// Revoked are the latest of the Revocations in force.
	Revoked     []revocation.Entry `json:"revoked"`
	Revocations int                `json:"revocations"`
	Alerts      []Alert            `json:"alerts"`
}

type device struct {
	Name      string `json:"name"`
	Key       string `json:"key"`
	Simulated bool   `json:"simulated"`
	Fault     string `json:"fault,omitempty"`
	Idle      int    `json:"idle"`
	Busy      int    `json:"busy"`
	Hung      int    `json:"hung"`
}

type expiry struct {
	config.Expiring
	Time time.Time `json:"time"`
}

// Status looks at the gateway now.
func (m *Monitor) Status() Status {
	s := m.state()
	status := Status{
		Now: time.Now(), Started: m.started, ConfigVersion: s.ConfigVersion, Reloaded: s.Reloaded, ReloadError: text(s.ReloadError),
		Health: m.health(s), Queued: s.Signing.Queued, Recorders: s.Recorders, RecorderLimit: s.RecorderLimit,
		History: m.history.list(), Streams: m.read(s).streams, ChangedTools: s.ChangedTools, Alerts: m.alerts.list(), Gauges: s.Gauges,
	}
	status.Routes, status.Apps = m.rows(s)
	for _, d := range s.Signing.Devices {
		status.Devices = append(status.Devices, device{d.Name, d.Key.String(), d.Simulated, text(d.Fault), d.Idle, d.Busy, d.Hung})
	}
	revoked := s.Revocations.InForce()
	slices.Reverse(revoked)
	status.Revoked, status.Revocations = revoked[:min(len(revoked), maxRevoked)], len(revoked)
	for what, at := range s.Expiries {
		status.Expiries = append(status.Expiries, expiry{what, at})
	}
	slices.SortFunc(status.Expiries, func(a, b expiry) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
	return status
}
