package redisstore

import (
	"context"
	"fmt"
	"time"

	"github.com/qifeng-gateway/qifeng/ledger"
)

var drawScript, occupyScript = load("draw"), load("occupy")

// Draw implements ledger.Quotas.
func (s *store) Draw(ctx context.Context, name string, bucket ledger.Bucket, want int) (int, time.Duration, error) {
	answer, err := s.write(ctx, drawScript, []string{s.options.Prefix + ":bucket:" + name}, fmt.Sprint(bucket.Rate), fmt.Sprint(bucket.Size), fmt.Sprint(want))
	if err != nil {
		return 0, 0, err
	}
	return int(integer(answer[0])), time.Duration(integer(answer[1])) * time.Microsecond, nil
}

// Occupy implements ledger.Quotas.
func (s *store) Occupy(ctx context.Context, name string, c ledger.Claim) (int, error) {
	answer, err := s.write(ctx, occupyScript, []string{s.options.Prefix + ":places:" + name},
		c.Holder, fmt.Sprint(c.Serial), fmt.Sprint(c.Keep), fmt.Sprint(c.More), fmt.Sprint(c.Limit), span(c.Lease))
	if err != nil {
		return 0, err
	}
	return int(integer(answer[0])), nil
}
