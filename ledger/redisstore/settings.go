package redisstore

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/redis/rueidis"
)

// Under these, a server loses no write that it has confirmed.
var safeSettings = []struct {
	name, value string
	vouchable   bool // INFO does not show it
}{
	{"appendonly", "yes", false},
	{"appendfsync", "always", true},
	{"no-appendfsync-on-rewrite", "no", true},
	{"maxmemory-policy", "noeviction", false},
}

var evictionPolicy = regexp.MustCompile(`maxmemory_policy:(\S+)`)

// settingsIn returns the settings that INFO shows.
func settingsIn(info string) map[string]string {
	settings := map[string]string{}
	// A replica turns its log off while it loads a copy, and is judged once it has.
	if strings.Contains(info, "aof_enabled:1") || strings.Contains(info, "master_link_status:down") {
		settings["appendonly"] = "yes"
	} else if strings.Contains(info, "aof_enabled:0") {
		settings["appendonly"] = "no"
	}
	if match := evictionPolicy.FindStringSubmatch(info); match != nil {
		settings["maxmemory-policy"] = match[1]
	}
	return settings
}

// auditSettings asks CONFIG, which a managed server may lack, deny or answer only in
// part. It takes the rest from INFO, and what is not there either must be vouched for.
func (s *store) auditSettings(ctx context.Context, node rueidis.Client, info string) (risks []string, err error) {
	var unconfirmed []string
	shown, why := settingsIn(info), "CONFIG GET leaves it out"
	for _, want := range safeSettings {
		configured, err := node.Do(ctx, node.B().ConfigGet().Parameter(want.name).Build()).AsStrMap()
		if _, refused := rueidis.IsRedisErr(err); refused {
			why = "CONFIG GET is refused"
		} else if err != nil {
			return risks, err
		}
		switch got := cmp.Or(configured[want.name], shown[want.name]); {
		case got == "" && want.vouchable:
			unconfirmed = append(unconfirmed, fmt.Sprintf("%s is %q", want.name, want.value))
		case got == "":
			risks = append(risks, fmt.Sprintf("%s must be %q, and neither CONFIG GET nor INFO shows it", want.name, want.value))
		case got != want.value:
			risks = append(risks, fmt.Sprintf("%s is %q, and must be %q", want.name, got, want.value))
		}
	}
	if unconfirmed != nil && !s.options.VouchForFsync {
		risks = append(risks, fmt.Sprintf("nothing shows that %s, as %s: allow that command, or confirm this with whoever runs the server and set redis.vouch_for_fsync: true",
			strings.Join(unconfirmed, " and "), why))
	}
	return risks, nil
}
