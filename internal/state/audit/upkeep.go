package audit

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/retry"
)

// lastSealWait is how long a stopping gateway waits for the signer.
const lastSealWait = 2 * time.Second

// upkeep is the state of the goroutine that counts, seals and expires.
type upkeep struct {
	sealed     uint64 // the last entry that a seal of this process covers
	signerDown bool

	nextExpiry time.Time
	doomed     []string // segments to delete once the entry announced is sealed
	announced  uint64
}

func (l *Log) keepUp(ctx context.Context) {
	for ticks := time.Tick(l.options.SealInterval); retry.Await(ctx, ticks); {
		if l.flush() != nil { // the counts keep until it is over
			continue
		}
		l.noteCounts()
		err := l.announceExpiry()
		if l.flush() == nil {
			l.seal(ctx)
		}
		if l.flush() == nil {
			err = errors.Join(err, l.expire())
		}
		if err != nil {
			l.log.Error("old audit segments could not be expired", "error", err)
		}
	}
}

// flush waits until all that is queued is durable.
func (l *Log) flush() error {
	l.mu.Lock()
	queued, commit := len(l.queue) > 0, l.commit
	l.mu.Unlock()
	if !queued {
		return nil
	}
	return l.await(commit)
}

func (l *Log) noteCounts() {
	if counts := l.tally.take(); counts != nil {
		l.note(&Entry{Kind: KindCount, Counts: counts})
	}
}

// seal covers only what is durable, so that no crash can undo a checkpoint.
// After a failure, the next seal covers the same entries and more.
func (l *Log) seal(ctx context.Context) {
	l.mu.Lock()
	at, news := l.durable, l.news
	l.mu.Unlock()
	if min(news, at.seq) <= l.upkeep.sealed {
		return
	}
	record, err := l.sign(ctx, at)
	switch {
	case err == nil:
		if seq, _ := l.note(&Entry{Kind: KindSeal, Through: at.seq, Seal: record}); seq != 0 {
			l.upkeep.sealed = at.seq
		}
		if l.upkeep.signerDown {
			l.log.Info("the audit log is sealed again")
		}
	case errors.Is(err, context.Canceled):
		return
	case !l.upkeep.signerDown:
		l.log.Warn("the audit log goes on unsealed until the signer is back", "error", err)
	}
	l.upkeep.signerDown = err != nil
}

func (l *Log) sign(ctx context.Context, at position) ([]byte, error) {
	if err := l.batcher.Ready(); errors.Is(err, hsmpool.ErrUnavailable) {
		return nil, err
	}
	var record []byte
	signed := make(chan error, 1)
	if err := l.batcher.Submit(at.leaf(), func(seal []byte, err error) {
		record = bytes.Clone(seal)
		signed <- err
	}); err != nil {
		return nil, err
	}
	select {
	case err := <-signed:
		return record, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
