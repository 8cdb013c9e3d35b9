package redisstore

import (
	"context"
	"crypto/sha1"
	"embed"
	"fmt"

	"github.com/redis/rueidis"
)

//go:embed *.lua
var scripts embed.FS

// A script is called by its digest once a server knows it.
type script struct{ text, digest string }

func load(name string) script {
	text, err := scripts.ReadFile(name + ".lua")
	if err != nil {
		panic(err)
	}
	return script{string(text), fmt.Sprintf("%x", sha1.Sum(text))}
}

// begin bounds one call.
func (s *store) begin(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	if s.open.Err() != nil { // a cluster client closes in the background
		cancel()
	}
	return ctx, cancel
}

// write is run, unless Redis could lose the outcome.
func (s *store) write(ctx context.Context, script script, keys []string, args ...string) ([]rueidis.RedisMessage, error) {
	if err := s.tolerate(s.finding.Load()); err != nil {
		return nil, err
	}
	return s.run(ctx, script, keys, args...)
}

// run runs a script, and then waits for the replicas.
func (s *store) run(ctx context.Context, script script, keys []string, args ...string) ([]rueidis.RedisMessage, error) {
	ctx, cancel := s.begin(ctx)
	defer cancel()
	return follow(ctx, func(to redirect) ([]rueidis.RedisMessage, error) {
		answer, err := s.confirmed(ctx, to, s.client.B().Evalsha().Sha1(script.digest).Numkeys(int64(len(keys))).Key(keys...).Arg(args...).Build())
		if refusal, ok := rueidis.IsRedisErr(err); ok && refusal.IsNoScript() {
			return s.confirmed(ctx, to, s.client.B().Eval().Script(script.text).Numkeys(int64(len(keys))).Key(keys...).Arg(args...).Build())
		}
		return answer, err
	})
}

func (s *store) confirmed(ctx context.Context, to redirect, command rueidis.Completed) ([]rueidis.RedisMessage, error) {
	if s.options.WaitForReplicas == 0 && !s.surplus.Load() {
		return s.client.Do(ctx, command).ToArray() // which follows MOVED and ASK by itself
	}
	select { // rueidis's own queue for connections ignores the deadline
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	conn, release, err := s.dedicate(ctx, to.address)
	if err != nil {
		return nil, err
	}
	defer release()
	if to.asking { // an account that may not ask is sent back, until the slot has moved
		return s.replicated(ctx, conn, conn.B().Asking().Build(), command)
	}
	return s.replicated(ctx, conn, command)
}

// Our scripts answer in a fixed shape, so these need no error. Nil reads as zero.

func integer(m rueidis.RedisMessage) int64 {
	n, _ := m.AsInt64()
	return n
}

func blob(m rueidis.RedisMessage) []byte {
	b, _ := m.AsBytes()
	return b
}
