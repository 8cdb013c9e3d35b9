package redisstore

import (
	"context"
	"maps"
	"regexp"
	"slices"

	"github.com/redis/rueidis"
)

var globSyntax = regexp.MustCompile(`[][*?\\]`)

func literal(text string) string { return globSyntax.ReplaceAllString(text, `\$0`) }

// names returns, in order, the name of each key on any primary that matches.
func (s *store) names(ctx context.Context, pattern string, nameOf func(key string) string) (names []string, err error) {
	// A primary that has failed drops out of Nodes, and its names would be missed in silence.
	if _, err := s.Orphans(ctx); err != nil {
		return nil, err
	}
	nodes := slices.Collect(maps.Values(s.client.Nodes()))
	if s.client.Mode() == rueidis.ClientModeCluster {
		nodes = slices.Repeat(nodes, 2) // a key that moves during one pass is at rest during the other
	}
	for _, node := range nodes {
		keys, err := s.scanNode(ctx, node, pattern)
		if err != nil {
			return nil, err
		}
		for _, key := range keys {
			names = append(names, nameOf(key))
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (s *store) scanNode(ctx context.Context, node rueidis.Client, pattern string) (keys []string, err error) {
	do := func(command rueidis.Completed) rueidis.RedisResult {
		ctx, cancel := s.begin(ctx)
		defer cancel()
		return node.Do(ctx, command)
	}
	if role, err := do(node.B().Role().Build()).ToArray(); err != nil || string(blob(role[0])) != "master" {
		return nil, err
	}
	for cursor := uint64(0); ; {
		page, err := do(node.B().Scan().Cursor(cursor).Match(pattern).Count(1000).Build()).AsScanEntry()
		if keys, cursor = append(keys, page.Elements...), page.Cursor; err != nil || cursor == 0 {
			return keys, err
		}
	}
}
