package redisstore

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/qifeng-gateway/qifeng/ledger"
)

var swapScript = load("swap")

func (s *store) recordKey(name string) string { return s.options.Prefix + ":record:" + name }

// Record implements ledger.Records.
func (s *store) Record(ctx context.Context, name string) (ledger.Record, error) {
	ctx, cancel := s.begin(ctx)
	defer cancel()
	key := s.recordKey(name)
	results := s.client.DoMulti(ctx, s.client.B().Pexpiretime().Key(key).Build(), s.client.B().Get().Key(key).Build())
	expires, err := results[0].AsInt64()
	if err != nil || expires < 0 {
		return ledger.Record{}, err
	}
	value, err := results[1].AsBytes()
	if rueidis.IsRedisNil(err) {
		return ledger.Record{}, nil
	}
	return ledger.Record{Value: value, Expires: time.UnixMilli(expires)}, err
}

// Swap implements ledger.Records.
func (s *store) Swap(ctx context.Context, name string, old []byte, next ledger.Record) ([]byte, error) {
	answer, err := s.write(ctx, swapScript, []string{s.recordKey(name)}, rueidis.BinaryString(old), rueidis.BinaryString(next.Value), millis(next.Expires))
	if err != nil {
		return nil, err
	}
	if len(answer) == 0 {
		return next.Value, nil
	}
	return blob(answer[0]), nil
}

// RecordNames implements ledger.Records.
func (s *store) RecordNames(ctx context.Context, prefix string) ([]string, error) {
	return s.names(ctx, literal(s.recordKey(prefix))+"*", func(key string) string { return strings.TrimPrefix(key, s.recordKey("")) })
}

func millis(t time.Time) string { return strconv.FormatInt(t.UnixMilli(), 10) }
