package redisstore

import (
	"cmp"
	"context"
	_ "embed" // for the script
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/ledger"
)

//go:embed nonces.lua
var nonceScript string

const (
	// nonceShards spread over a cluster. The number is part of the stored format.
	nonceShards = 16
	// clockSkew is how far apart the gateways' clocks may be.
	clockSkew = 30 * time.Second
)

// The script's verdicts.
var verdicts = []error{nil, ledger.ErrReplayed, ledger.ErrForgotten}

// UseNonce implements ledger.Nonces.
func (s *Store) UseNonce(ctx context.Context, app string, nonce [16]byte, timestamp int64) error {
	return s.onShard(ctx, int(nonce[0])%nonceShards, fmt.Sprintf("%x%s", nonce, app), timestamp, false)
}

// sweep forgets the nonces whose time has left the window. It visits every
// shard, so that all learn of a loss at about the same time.
func (s *Store) sweep(ctx context.Context, now time.Time, firstStart bool) error {
	var errs [nonceShards]error
	var shards sync.WaitGroup
	for shard := range errs {
		shards.Go(func() {
			errs[shard] = s.onShard(ctx, shard, "", now.Add(-s.options.Window-clockSkew).Unix(), firstStart)
		})
	}
	shards.Wait()
	return cmp.Or(errs[:]...)
}

func (s *Store) onShard(ctx context.Context, shard int, nonce string, timestamp int64, firstStart bool) error {
	lossy, err := s.lossy()
	if err != nil {
		return err
	}
	now := time.Now()
	ifLost := strconv.FormatInt(now.Add(s.options.Window+clockSkew).Unix()+1, 10)
	ifNew := ifLost
	if firstStart {
		ifNew = "0"
	}
	key := fmt.Sprintf("%s:nonces:%d", s.options.Prefix, shard)
	answer, err := s.write(ctx, nonceScript, key, strconv.FormatBool(lossy), ifLost, ifNew, nonce, strconv.FormatInt(timestamp, 10))
	if err != nil {
		return err
	}
	verdict, horizon := answer[0], answer[1]
	if before := s.reported.Load(); horizon > max(now.Unix(), before) && s.reported.CompareAndSwap(before, horizon) {
		s.options.Logger.Warn("the nonce store was lost or may have been, so requests are refused for now", "until", time.Unix(horizon, 0))
	}
	return verdicts[verdict]
}
