package redisstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/redis/rueidis"
)

// A finding is the outcome of an audit.
type finding struct {
	trust trust
	risk  error // why it is lossy
}

// A trust says whether Redis can lose a confirmed write.
type trust string

const (
	safe  trust = "safe"
	lossy trust = "lossy"
	// recovered is safe, but a restart since it was lossy may not have reached every shard's notice.
	recovered trust = "recovered"
)

var unaudited = &finding{lossy, errors.New("no server has been checked")}

// audit finds out whether Redis could lose a write. A node that is out of reach
// is passed over, and if all are, the last finding stands.
func (s *store) audit(ctx context.Context) {
	var risks []error
	before := s.finding.Load()
	if s.client.Mode() != rueidis.ClientModeStandalone && s.options.WaitForReplicas == 0 {
		risks = append(risks, errors.New("a failover loses writes unless replicas are waited for"))
	}
	nodes, reached, missed, replicas := s.client.Nodes(), false, false, 0
	for _, address := range slices.Sorted(maps.Keys(nodes)) {
		found, attached, err := s.auditNode(ctx, address, nodes[address], before.trust == lossy)
		risks = append(risks, found...)
		reached, missed, replicas = reached || err == nil || found != nil, missed || err != nil, max(replicas, attached)
	}
	if replicas > s.options.WaitForReplicas || !missed {
		s.noteReplicas(replicas)
	}
	switch risk := errors.Join(risks...); {
	case !reached:
	case risk != nil:
		if s.finding.Store(&finding{lossy, risk}); s.options.AllowUnsafe && (before == unaudited || before.trust != lossy) {
			s.options.Logger.Warn("Redis can lose writes, so after each restart or failover, requests will be refused for a clock window", "why", risk)
		}
	case before == unaudited:
		s.finding.Store(&finding{trust: safe})
	case before.trust == lossy:
		s.finding.Store(&finding{trust: recovered})
	}
}

var logUnwritten = regexp.MustCompile(`(?s)(aof_rewrite_in_progress:1|aof_rewrite_scheduled:1|aof_last_bgrewrite_status:err).*role:master`)

func (s *store) auditNode(ctx context.Context, address string, node rueidis.Client, wasLossy bool) (risks []error, replicas int, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	var found []string
	info, err := node.Do(ctx, node.B().Info().Build()).ToString()
	if _, refused := rueidis.IsRedisErr(err); refused {
		found = append(found, fmt.Sprint("its settings cannot be read: ", err))
	} else if err == nil {
		found, err = s.auditSettings(ctx, node, info)
	}
	if wasLossy && logUnwritten.MatchString(info) { // appendonly protects nothing until its first rewrite ends
		found = append(found, "its append-only file is still being written")
	}
	for _, risk := range found {
		risks = append(risks, fmt.Errorf("%s: %s", address, risk))
	}
	return risks, len(replicaLine.FindAllString(info, -1)), err
}

func (s *store) tolerate(found *finding) error {
	if found.risk != nil && !s.options.AllowUnsafe {
		return fmt.Errorf("it could lose writes: %w", found.risk)
	}
	return nil
}
