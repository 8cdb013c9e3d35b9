package redisstore

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/rueidis"

	"github.com/qifeng-gateway/qifeng/ledger"
)

// A batch is closed at either size, as Redis does nothing else during a script.
const (
	batchArgs  = 2048
	batchBytes = 1 << 20
)

// A lane sends one shard's changes. A lone change goes at once. Those that come
// while one is on its way share a script call, and the wait for replicas.
type lane struct {
	mu      sync.Mutex
	waiting []*batch
	busy    bool
}

type batch struct {
	keys, args []string
	bytes      int
	deadline   time.Time // of its first change

	done     chan struct{}
	verdicts []rueidis.RedisMessage
	err      error
}

// Append implements ledger.Logs.
func (s *store) Append(ctx context.Context, c *ledger.Change) error {
	b, position := s.enqueue(c)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-b.done:
	}
	if b.err == nil && integer(b.verdicts[position]) != 0 {
		return ledger.ErrFenced
	}
	return b.err
}

func (s *store) enqueue(c *ledger.Change) (b *batch, position int) {
	shard := shardOf(c.Name)
	l := &s.lanes[shard]
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := len(l.waiting); n == 0 || len(l.waiting[n-1].args) >= batchArgs || l.waiting[n-1].bytes >= batchBytes {
		l.waiting = append(l.waiting, &batch{
			keys: []string{s.shardKey(shard, "due")}, args: []string{s.channel()},
			deadline: time.Now().Add(s.options.Timeout), done: make(chan struct{}),
		})
	}
	b = l.waiting[len(l.waiting)-1]
	b.add(s.shardKey(shard, "log:"+c.Name), c)
	if !l.busy {
		l.busy = true
		go s.drain(l)
	}
	return b, len(b.keys) - 2
}

// add copies the change, whose caller may leave before it is sent.
func (b *batch) add(key string, c *ledger.Change) {
	var release string
	if c.Release && (c.Log.State == ledger.Recording || c.Log.State == ledger.Stalled) {
		release = span(c.Pause)
	} else if c.Release {
		release = "rest"
	}
	fixed := [...]string{string(c.Writer[:]), packCursor(c.After), release, millis(c.Log.Expires), packCursor(c.Log.Last), packHead(c.Log)}
	b.keys, b.args = append(b.keys, key), append(append(b.args, strconv.Itoa(len(fixed)+2*len(c.Entries))), fixed[:]...)
	for _, entry := range c.Entries {
		b.args = append(b.args, strconv.FormatUint(entry.Cursor.Seq, 10), string(entry.Cursor.Epoch[:])+rueidis.BinaryString(entry.Data))
		b.bytes += len(entry.Data)
	}
}

func (s *store) drain(l *lane) {
	for b := l.next(); b != nil; b = l.next() {
		ctx, cancel := context.WithDeadline(context.Background(), b.deadline)
		b.verdicts, b.err = s.write(ctx, appendScript, b.keys, b.args...)
		cancel()
		close(b.done)
	}
}

// next returns nil when the lane has come to rest.
func (l *lane) next() *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.busy = len(l.waiting) > 0; !l.busy {
		return nil
	}
	b := l.waiting[0]
	l.waiting = slices.Delete(l.waiting, 0, 1)
	return b
}
