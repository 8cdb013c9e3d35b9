package status

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool"
)

const (
	maxAlerts = 50
	maxValue  = 200
)

// shown are the attributes of a log line that an Alert keeps. The cause stays in the log.
var shown = []string{"app", "route", "tool", "code", "check"}

// An Alert is the log lines, at level ERROR, that say the same.
type Alert struct {
	Time    time.Time         `json:"time"` // of the latest
	Message string            `json:"message"`
	About   map[string]string `json:"about"`
	Request string            `json:"request,omitempty"` // of the latest
	// Security is true for lines marked alert=true.
	Security bool `json:"security"`
	Count    int  `json:"count"`
}

type alerts struct {
	mu     sync.Mutex
	recent []Alert // newest first

	out []string // the devices, as noteDevices last saw them
}

func (a *alerts) add(alert Alert) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := slices.IndexFunc(a.recent, func(old Alert) bool { return old.Message == alert.Message && maps.Equal(old.About, alert.About) }); i >= 0 {
		alert.Count += a.recent[i].Count
		a.recent = slices.Delete(a.recent, i, i+1)
	}
	a.recent = slices.Insert(a.recent[:min(len(a.recent), maxAlerts-1)], 0, alert)
}

// noteDevices stands in for the pools' log lines, as they are opened before any Monitor listens.
func (a *alerts) noteDevices(devices []hsmpool.DeviceStatus) {
	var out []string
	for _, d := range devices {
		if d.Fault == nil {
			continue
		}
		if out = append(out, d.Name); !slices.Contains(a.out, d.Name) {
			a.add(Alert{Time: time.Now(), Message: "the device is out", About: map[string]string{"device": d.Name}, Count: 1})
		}
	}
	a.out = out
}

func (a *alerts) list() []Alert {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.recent)
}

// Listen returns a logger whose errors are also kept as alerts.
func (m *Monitor) Listen(log *slog.Logger) *slog.Logger {
	return slog.New(listener{Handler: log.Handler(), monitor: m})
}

type listener struct {
	slog.Handler
	monitor *Monitor
	attrs   []slog.Attr
}

func (l listener) WithAttrs(attrs []slog.Attr) slog.Handler {
	return listener{l.Handler.WithAttrs(attrs), l.monitor, slices.Concat(l.attrs, attrs)}
}

func (l listener) WithGroup(name string) slog.Handler {
	return listener{l.Handler.WithGroup(name), l.monitor, l.attrs}
}

func (l listener) Handle(ctx context.Context, r slog.Record) error {
	if r.Level >= slog.LevelError {
		alert := Alert{Time: r.Time, Message: r.Message, About: map[string]string{}, Count: 1}
		for _, attr := range slices.AppendSeq(slices.Clip(l.attrs), r.Attrs) {
			alert.take(attr)
		}
		if l.monitor.alerts.add(alert); alert.Security {
			l.monitor.alerted.Inc()
		}
	}
	return l.Handler.Handle(ctx, r)
}

func (a *Alert) take(attr slog.Attr) {
	switch {
	case attr.Key == "alert":
		a.Security = true
	case attr.Key == "request":
		a.Request = attr.Value.String()
	case slices.Contains(shown, attr.Key):
		value := attr.Value.String()
		a.About[attr.Key] = value[:min(len(value), maxValue)]
	}
}
