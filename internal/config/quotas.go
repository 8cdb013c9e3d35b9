package config

import (
	"math"

	"github.com/qifeng-gateway/qifeng/internal/config/settings"
)

// A quotaEntry is the limits of an app or a subject. Its zero value takes every default.
type quotaEntry struct {
	Rate    *float64 `yaml:"rate"`
	Burst   *Count   `yaml:"burst"`
	Streams *Count   `yaml:"streams"`
	Tasks   *Count   `yaml:"tasks"`
}

var (
	defaultAppQuota     = settings.Quota{Rate: 10000, Burst: 20000, Streams: 10000, Tasks: 10000}
	defaultSubjectQuota = settings.Quota{Rate: 1000, Burst: 2000, Streams: 2000, Tasks: 2000}
)

const minRate, maxRate, maxQuota = 0.001, 1_000_000, 2 * maxRate

// quota lays an entry over its defaults. A rate without a burst allows two seconds' worth at once.
func (d *document) quota(key string, entry quotaEntry, defaults settings.Quota) settings.Quota {
	l := defaults
	if rate := entry.Rate; rate != nil && d.require(*rate >= minRate && *rate <= maxRate, key+".rate", "must be from %v to %d requests a second", minRate, maxRate) {
		l.Rate, l.Burst = *rate, int(math.Ceil(2**rate))
	}
	count := func(name string, given *Count, into *int) {
		if given != nil && d.require(*given >= 1 && *given <= maxQuota, key+"."+name, "must be from 1 to %d", maxQuota) {
			*into = int(*given)
		}
	}
	count("burst", entry.Burst, &l.Burst)
	count("streams", entry.Streams, &l.Streams)
	count("tasks", entry.Tasks, &l.Tasks)
	return l
}
