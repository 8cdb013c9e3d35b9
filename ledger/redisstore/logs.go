package redisstore

import (
	"cmp"
	"context"
	"encoding/binary"
	"hash/crc32"
	"strconv"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/ledger"
)

var leaseScript, appendScript, readScript, orphansScript = load("lease"), load("append"), load("read"), load("orphans")

// logShards spread over a cluster. The number is part of the stored format.
const logShards = 64

func shardOf(name string) uint32 { return crc32.ChecksumIEEE([]byte(name)) % logShards }

func (s *store) shardKey(shard uint32, rest string) string {
	return s.options.Prefix + ":{" + strconv.Itoa(int(shard)) + "}:" + rest
}

// logKeys returns a log's hash and its shard's sorted set, which share a slot.
func (s *store) logKeys(name string) []string {
	shard := shardOf(name)
	return []string{s.shardKey(shard, "log:"+name), s.shardKey(shard, "due")}
}

func (s *store) channel() string { return s.options.Prefix + ":changes" }

// onLog runs a script whose answer starts with a verdict, and returns the rest.
func (s *store) onLog(ctx context.Context, script script, keys []string, refusal error, args ...string) ([]rueidis.RedisMessage, error) {
	answer, err := s.write(ctx, script, keys, args...)
	if err != nil {
		return nil, err
	}
	if integer(answer[0]) != 0 {
		return nil, refusal
	}
	return answer[1:], nil
}

// Acquire implements ledger.Logs.
func (s *store) Acquire(ctx context.Context, name string, writer ledger.Epoch, lease time.Duration, expires time.Time) (ledger.Log, error) {
	answer, err := s.onLog(ctx, leaseScript, s.logKeys(name), ledger.ErrHeld, "acquire", name, string(writer[:]), span(lease),
		packCursor(envelope.Cursor{}), packHead(ledger.Log{State: ledger.Recording}), millis(expires))
	if err != nil {
		return ledger.Log{}, err
	}
	return unpackLog(answer)
}

// Renew implements ledger.Logs.
func (s *store) Renew(ctx context.Context, name string, writer ledger.Epoch, lease time.Duration) error {
	_, err := s.onLog(ctx, leaseScript, s.logKeys(name), ledger.ErrFenced, "renew", name, string(writer[:]), span(lease))
	return err
}

// DeleteLog implements ledger.Logs.
func (s *store) DeleteLog(ctx context.Context, name string) error {
	_, err := s.onLog(ctx, leaseScript, s.logKeys(name), ledger.ErrDamaged, "delete", name, s.channel())
	return err
}

// Read implements ledger.Logs.
func (s *store) Read(ctx context.Context, name string, after envelope.Cursor, limit int) (ledger.Log, []ledger.Entry, error) {
	hash := s.logKeys(name)[:1] // with one key, it need not wait while the slot moves
	answer, err := s.onLog(ctx, readScript, hash, ledger.ErrUnknownCursor,
		string(after.Epoch[:]), strconv.FormatUint(after.Seq, 10), strconv.Itoa(min(limit, ledger.MaxEntries)),
		strconv.FormatBool(s.options.WaitForReplicas > 0), strconv.FormatBool(s.watching.Load()))
	if len(answer) == 0 {
		return ledger.Log{}, nil, err
	}
	log, err := unpackLog(answer)
	entries := make([]ledger.Entry, len(answer[3:]))
	for i, stored := range answer[3:] {
		value := blob(stored)
		if len(value) < len(after.Epoch) {
			return log, nil, ledger.ErrDamaged
		}
		entries[i] = ledger.Entry{Cursor: envelope.Cursor{Epoch: ledger.Epoch(value), Seq: after.Seq + uint64(i) + 1}, Data: value[len(after.Epoch):]}
	}
	if len(entries) == 0 && limit > 0 && after.Seq < log.Last.Seq {
		err = ledger.ErrDamaged
	}
	return log, entries, err
}

// Watch implements ledger.Logs, with one subscription for all logs.
func (s *store) Watch(ctx context.Context, changed func(string)) {
	s.watching.Store(true)
	for ctx.Err() == nil {
		// An outage is logged by keepUp.
		_ = s.client.Receive(ctx, s.client.B().Subscribe().Channel(s.channel()).Build(), func(m rueidis.PubSubMessage) { changed(m.Message) })
		select {
		case <-ctx.Done():
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// Orphans implements ledger.Logs. With an error it returns those of the shards that answered.
func (s *store) Orphans(ctx context.Context) (names []string, err error) {
	ctx, cancel := s.begin(ctx)
	defer cancel()
	query := func(shard int) rueidis.Completed {
		return s.client.B().Eval().Script(orphansScript.text).Numkeys(2).Key(s.shardKey(uint32(shard), "due"), s.shardKey(uint32(shard), "log:")).Build()
	}
	commands := make(rueidis.Commands, logShards)
	for shard := range commands {
		commands[shard] = query(shard)
	}
	for shard, result := range s.client.DoMulti(ctx, commands...) {
		due, shardErr := result.ToArray()
		if _, moving := redirectOf(shardErr); moving {
			due, shardErr = follow(ctx, func(redirect) ([]rueidis.RedisMessage, error) { return s.client.Do(ctx, query(shard)).ToArray() })
		}
		for _, name := range due {
			names = append(names, string(blob(name)))
		}
		err = cmp.Or(err, shardErr)
	}
	return names, err
}

// LogNames implements ledger.Logs.
func (s *store) LogNames(ctx context.Context) ([]string, error) {
	shards := s.options.Prefix + ":{"
	return s.names(ctx, literal(shards)+"*}:log:*", func(key string) string {
		_, name, _ := strings.Cut(key[len(shards):], "}:log:")
		return name
	})
}

func span(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

func packCursor(c envelope.Cursor) string {
	return string(binary.BigEndian.AppendUint64(c.Epoch[:], c.Seq))
}

func packHead(log ledger.Log) string {
	return string(binary.BigEndian.AppendUint64([]byte{byte(log.State)}, uint64(log.Bytes)))
}

// unpackLog reads the fields last, head and expires.
func unpackLog(fields []rueidis.RedisMessage) (ledger.Log, error) {
	last, head := blob(fields[0]), blob(fields[1])
	if len(last) != 16 || len(head) != 9 {
		return ledger.Log{}, ledger.ErrDamaged
	}
	return ledger.Log{
		State:   ledger.State(head[0]),
		Last:    envelope.Cursor{Epoch: ledger.Epoch(last), Seq: binary.BigEndian.Uint64(last[8:])},
		Bytes:   int64(binary.BigEndian.Uint64(head[1:])),
		Expires: time.UnixMilli(integer(fields[2])),
	}, nil
}
