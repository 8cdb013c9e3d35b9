package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/ledger"
)

var nonceScript = load("nonces")

const (
	// nonceShards spread over a cluster. The number is part of the stored format.
	nonceShards = 16
	// clockSkew is how far apart the gateways' clocks may be.
	clockSkew = 30 * time.Second
)

// The script's verdicts.
var verdicts = []error{nil, ledger.ErrReplayed, ledger.ErrForgotten}

// UseNonce implements ledger.Nonces.
func (s *store) UseNonce(ctx context.Context, app string, nonce [16]byte, timestamp int64) error {
	if s.options.Window == 0 {
		return errors.New("the store was opened without a Window, so it takes no nonces")
	}
	found := s.finding.Load()
	if err := s.tolerate(found); err != nil {
		return err
	}
	return s.onShard(ctx, found.trust, int(nonce[0])%nonceShards, fmt.Sprintf("%x%s", nonce, app), timestamp, false)
}

// sweep forgets the nonces whose time has left the window. It visits every
// shard, so that all learn of a loss at about the same time.
func (s *store) sweep(ctx context.Context, now time.Time, firstStart bool) error {
	var errs [nonceShards]error
	var shards sync.WaitGroup
	for shard := range errs {
		shards.Go(func() { errs[shard] = s.onShard(ctx, s.finding.Load().trust, shard, "", now.Unix(), firstStart) })
	}
	shards.Wait()
	return cmp.Or(errs[:]...)
}

func (s *store) onShard(ctx context.Context, trust trust, shard int, nonce string, timestamp int64, firstStart bool) error {
	now, retention := time.Now(), int64((s.options.Window+clockSkew)/time.Second)+1
	if s.options.Window == 0 {
		retention = 0
	}
	ifLost := fmt.Sprint(now.Unix() + retention)
	ifNew := ifLost
	if firstStart {
		ifNew = "0"
	}
	key := fmt.Sprintf("%s:nonces:%d", s.options.Prefix, shard)
	answer, err := s.run(ctx, nonceScript, []string{key}, string(trust), ifLost, ifNew, fmt.Sprint(retention),
		nonce, fmt.Sprint(timestamp), fmt.Sprint(s.options.WaitForReplicas))
	if err != nil {
		return err
	}
	verdict, horizon := integer(answer[0]), integer(answer[1])
	if before := s.reported.Load(); horizon > max(now.Unix(), before) && s.reported.CompareAndSwap(before, horizon) {
		s.options.Logger.Warn("the nonce store was lost or may have been, so requests are refused for now", "until", time.Unix(horizon, 0))
	}
	return verdicts[verdict]
}
