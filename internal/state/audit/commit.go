package audit

import (
	"context"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/retry"
)

// A commit is one write and one sync, for all that was queued before it began.
type commit struct {
	intents int // guarded by the Log until the commit begins
	done    chan struct{}
	err     error
}

func newCommit() *commit { return &commit{done: make(chan struct{})} }

func (l *Log) await(c *commit) error {
	retry.Nudge(l.urgent)
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-c.done:
		return c.err
	case <-timer.C:
		return errSlow
	}
}

// keepWriting commits at once for an intent, and soon for the rest. Whatever
// arrives during one sync shares the next.
func (l *Log) keepWriting(ctx context.Context) {
	timer := time.NewTimer(linger)
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-l.urgent:
		case <-l.pending:
			timer.Reset(linger)
			select {
			case <-l.urgent:
			case <-timer.C:
			}
		}
		c := l.commitQueue()
		err := c.err
		switch {
		case err != nil && !failing:
			l.log.Error("ALERT: the audit log cannot be written, so calls are refused", "alert", true, "error", err)
		case err == nil && failing:
			l.log.Info("the audit log can be written again")
		}
		if failing = err != nil; failing {
			retry.Nudge(l.pending)
		}
		if c.intents >= busyCommit {
			time.Sleep(busyPause)
		}
	}
}

func (l *Log) write() error { return l.commitQueue().err }

// commitQueue returns the commit that it has made. Lines leave the queue only once they are durable, so a
// failure can delay the chain, and neither fork nor shorten it.
func (l *Log) commitQueue() *commit {
	l.mu.Lock()
	lines, after, head, c := l.queue, l.durable, l.head, l.commit
	l.commit = newCommit()
	l.mu.Unlock()

	var alongside sync.WaitGroup
	if c.intents > 0 && l.options.Alongside != nil {
		alongside.Go(l.options.Alongside)
	}
	if len(lines) > 0 {
		c.err = l.segments.append(after, lines)
	}
	alongside.Wait()

	l.mu.Lock()
	if l.failure = c.err; c.err == nil {
		rest := l.queue[len(lines):]
		if cap(l.queue) > 1<<20 { // let go of what a burst or an outage took
			l.queue = nil
		}
		l.durable, l.queue = head, append(l.queue[:0], rest...)
	}
	l.mu.Unlock()
	close(c.done)
	return c
}
