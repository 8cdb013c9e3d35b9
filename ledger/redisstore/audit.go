package redisstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/redis/rueidis"
)

// Under these, a server loses no write that it has confirmed.
var safeSettings = []struct{ name, value string }{
	{"appendonly", "yes"},
	{"appendfsync", "always"},
	{"no-appendfsync-on-rewrite", "no"},
	{"maxmemory-policy", "noeviction"},
}

var errUnaudited = errors.New("no server has been checked")

// audit finds out whether Redis could lose a write. A node that is out of reach
// is passed over, and if all are, the last finding stands.
func (s *Store) audit(ctx context.Context) {
	var risks []error
	if s.client.Mode() != rueidis.ClientModeStandalone && s.options.WaitForReplicas == 0 {
		risks = append(risks, errors.New("a failover loses writes unless replicas are waited for"))
	}
	nodes, reached := s.client.Nodes(), false
	for _, address := range slices.Sorted(maps.Keys(nodes)) {
		found, err := s.auditNode(ctx, nodes[address])
		if _, refused := rueidis.IsRedisErr(err); refused {
			found = append(found, fmt.Sprint("its settings cannot be read: ", err))
		}
		for _, risk := range found {
			risks = append(risks, fmt.Errorf("%s: %s", address, risk))
		}
		reached = reached || err == nil || found != nil
	}
	if !reached {
		return
	}
	risk := errors.Join(risks...)
	if before := *s.risk.Swap(&risk); risk != nil && s.options.AllowUnsafe && (before == nil || errors.Is(before, errUnaudited)) {
		s.options.Logger.Warn("Redis can lose writes, so after each restart or failover, requests will be refused for a clock window", "why", risk)
	}
}

var replicaCount = regexp.MustCompile(`connected_slaves:(\d+)`)

func (s *Store) auditNode(ctx context.Context, node rueidis.Client) (risks []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	for _, safe := range safeSettings {
		setting, err := node.Do(ctx, node.B().ConfigGet().Parameter(safe.name).Build()).AsStrMap()
		if err != nil {
			return risks, err
		}
		if got := setting[safe.name]; got != safe.value {
			risks = append(risks, fmt.Sprintf("%s is %q, and must be %q", safe.name, got, safe.value))
		}
	}
	info, err := node.Do(ctx, node.B().Info().Section("replication").Build()).ToString()
	if match := replicaCount.FindStringSubmatch(info); match != nil {
		if replicas, _ := strconv.Atoi(match[1]); replicas > s.options.WaitForReplicas {
			risks = append(risks, fmt.Sprintf("it has %d replicas, and only %d are waited for", replicas, s.options.WaitForReplicas))
		}
	}
	return risks, err
}

// lossy reports whether Redis could lose a write, and fails if that is not allowed.
func (s *Store) lossy() (bool, error) {
	risk := *s.risk.Load()
	if risk != nil && !s.options.AllowUnsafe {
		return true, fmt.Errorf("it could lose writes: %w", risk)
	}
	return risk != nil, nil
}
