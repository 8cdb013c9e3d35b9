package redisstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/rueidis"
)

// A redirect is where a cluster sends a call. With no address, that is the owner of its slot.
type redirect struct {
	address string
	asking  bool // the slot is still being imported there
}

// redirectOf reads MOVED, ASK, TRYAGAIN and CLUSTERDOWN, which a node may say for a moment while a slot
// changes hands. It gives these before it starts a script, so they alone make it safe to send one again.
func redirectOf(err error) (to redirect, ok bool) {
	refusal, ok := rueidis.IsRedisErr(err)
	if !ok {
		return redirect{}, false
	}
	if address, moved := refusal.IsMoved(); moved {
		return redirect{address: address}, true
	}
	if address, ask := refusal.IsAsk(); ask {
		return redirect{address: address, asking: true}, true
	}
	return redirect{}, refusal.IsTryAgain() || refusal.IsClusterDown()
}

// longestPause bounds how late a call learns that its slot has finished moving.
const longestPause = 25 * time.Millisecond

// follow sends a call wherever the cluster says, until a node takes it or the time is up.
func follow(ctx context.Context, send func(redirect) ([]rueidis.RedisMessage, error)) ([]rueidis.RedisMessage, error) {
	var to redirect
	for pause := time.Duration(0); ; pause = min(2*pause+time.Millisecond, longestPause) {
		answer, err := send(to)
		var redirected bool
		if to, redirected = redirectOf(err); !redirected {
			return answer, err
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("no node takes the slot (%w): %w", err, ctx.Err())
		case <-time.After(pause):
		}
	}
}

// dedicate returns a connection that nothing else uses, and that follows no redirect by itself.
func (s *store) dedicate(ctx context.Context, address string) (conn rueidis.DedicatedClient, release func(), err error) {
	node := s.client
	if address != "" {
		node = s.client.Nodes()[address]
	}
	if node == nil {
		return s.dedicateNewcomer(ctx, address)
	}
	conn, release = node.Dedicate()
	return conn, release, nil
}

// dedicateNewcomer is for a node that is importing its first slot. Until it has one, the
// client may not list it, and so no audit has seen it.
func (s *store) dedicateNewcomer(ctx context.Context, address string) (rueidis.DedicatedClient, func(), error) {
	option := clientOption(s.options)
	option.InitAddress, option.ForceSingleClient, option.PipelineMultiplex = []string{address}, true, -1
	node, err := rueidis.NewClient(option)
	if err != nil {
		return nil, nil, fmt.Errorf("connecting to %s: %w", address, err)
	}
	risks, _, err := s.auditNode(ctx, address, node, false)
	if err := errors.Join(err, s.tolerate(&finding{lossy, errors.Join(risks...)})); err != nil {
		node.Close()
		return nil, nil, err
	}
	conn, release := node.Dedicate()
	return conn, func() { release(); node.Close() }, nil
}
