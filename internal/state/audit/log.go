package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/ledger"
)

const (
	// linger is how long an entry that nobody waits for may wait to share an intent's sync.
	linger = 50 * time.Millisecond
	// patience is how long a call waits for its intent to be durable.
	patience = 5 * time.Second
	// A commit of so many intents is followed by a pause, so that more share the next. A lone call never waits for that.
	busyCommit, busyPause = 3, 1500 * time.Microsecond
	// maxQueue bounds what is not yet durable. Intents stop at half of it, which leaves room for their outcomes.
	maxQueue = 128 << 20
)

var (
	errSlow   = errors.New("the disk does not keep up")
	errClosed = errors.New("the audit log is closed")
)

// Options say where a Log is kept, and for how long.
type Options struct {
	Dir string
	// Gateway names this process in its start entry.
	Gateway      string
	SealInterval time.Duration
	// Retention is how long entries are kept at least. With 0, none is deleted.
	Retention time.Duration
	// Ledger is told how far the chain has come, and has the commands' changes. It may be nil.
	Ledger *Ledger
	// CatchUp is shown what the Ledger may lack: before Open returns, and whenever it has gone back. It may be nil.
	CatchUp func(context.Context, []*Tail) error
	// Alongside, unless nil, syncs what else the calls of a commit wait for. The commit ends when both are done.
	Alongside func()

	segmentSize int64
	wrap        func(file) file
}

// A Log appends to one chain. It is safe for concurrent use.
type Log struct {
	options  Options
	batcher  *hsmpool.Batcher
	log      *slog.Logger
	lock     *flock.Flock
	segments segments
	tally    tally
	upkeep   upkeep
	noted    uint64 // the last entry that the ledger was told of

	urgent, pending chan struct{} // tell the writer of an intent, and of any other entry
	stopWriter      func()
	stopUpkeep      func()

	mu      sync.Mutex
	head    position
	news    uint64   // the last entry that is not a seal
	durable position // queue has the lines from here to head
	queue   []byte
	commit  *commit // the next
	failure error   // of the latest write
}

// Open takes a chain, and returns once its start entry is durable.
func Open(options Options, batcher *hsmpool.Batcher, log *slog.Logger) (*Log, error) {
	l := &Log{
		options: options, batcher: batcher, log: log,
		segments: segments{maxSize: cmp.Or(options.segmentSize, defaultSegmentSize), wrap: options.wrap, log: log},
		urgent:   make(chan struct{}, 1), pending: make(chan struct{}, 1), commit: newCommit(),
	}
	start, err := l.claim()
	if err == nil {
		l.durable = l.head
		l.note(start)
		err = l.write()
	}
	if err != nil {
		l.release()
		return nil, fmt.Errorf("the audit log in %s cannot be written: %w", options.Dir, err)
	}
	ctx := context.Background()
	if err := retry.Persist(ctx, catchUpPatience, func() error { return l.catchUp(ctx, false) }, ledger.ErrNoSpace); err != nil {
		l.release()
		return nil, fmt.Errorf("the ledger cannot be brought up to the audit log in %s: %w", options.Dir, err)
	}
	if start.Torn > 0 {
		log.Warn("the audit log ended in an unfinished line, which was dropped and declared", "chain", l.head.chain, "bytes", start.Torn)
	}
	l.stopWriter, l.stopUpkeep = retry.Background(ctx, l.keepWriting), retry.Background(ctx, l.keepUp, l.keepNoting, l.keepCollecting)
	return l, nil
}

// Chain returns the name of the chain.
func (l *Log) Chain() string { return filepath.Base(l.segments.dir) }

// Close writes what is left, and seals it if the signer is there.
func (l *Log) Close() error {
	l.stopUpkeep()
	last, cancel := context.WithTimeout(context.Background(), ledgerWait)
	defer cancel()
	l.collect(last)
	l.stopWriter()
	defer l.release()
	l.noteCounts()
	l.note(&Entry{Kind: KindStop})
	err := l.write()
	if err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), lastSealWait)
		defer cancel()
		l.seal(ctx)
		err = l.write()
	}
	if err := l.noteHead(context.Background()); err != nil {
		l.log.Warn("the audit log's last head could not be noted in the ledger", "error", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure = errClosed; err != nil {
		return fmt.Errorf("the last %d audit entries could not be written: %w", l.head.seq-l.durable.seq, err)
	}
	return nil
}

func (l *Log) release() {
	if l.segments.close(); l.lock != nil {
		_ = l.lock.Unlock() // at worst it ends with the process
	}
}

// Failure says why calls cannot be recorded, or is nil.
func (l *Log) Failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failure
}

// An Intent is the number of an intent entry, or 0 for none.
type Intent uint64

// Intend makes a call durable. After an error the call must not be served. Any
// Intent but 0, with or without an error, is in the chain and must be concluded.
func (l *Log) Intend(c Call) (Intent, error) {
	object := encode(&Entry{Kind: KindIntent, Call: c.clipped(MaxResources)})
	l.mu.Lock()
	err := l.failure
	if err == nil && len(l.queue) > maxQueue/2 {
		err = errSlow
	}
	if err != nil {
		l.mu.Unlock()
		return 0, err
	}
	intent, commit := Intent(l.link(KindIntent, object)), l.commit
	commit.intents++
	l.mu.Unlock()
	return intent, l.await(commit)
}

// Insist is Intend for what must happen even if it can only be recorded later.
func (l *Log) Insist(c Call) Intent {
	seq, commit := l.note(&Entry{Kind: KindIntent, Call: c.clipped(MaxResources)})
	_ = l.await(commit) // the writer has raised the alert
	return Intent(seq)
}

// Give records the tasks or contexts that a call's answer names and its request did not, and
// waits until that is durable. It may follow the outcome, since a send outlasts its caller.
func (l *Log) Give(intent Intent, c Call) {
	_, commit := l.note(&Entry{Kind: KindGiven, Intent: uint64(intent), Call: c.clipped(MaxResources)})
	_ = l.await(commit) // the upstream has acted, and the entry stays queued
}

// Conclude records how a call ended, and its decision if that has changed. It does not wait.
func (l *Log) Conclude(intent Intent, decision Decision, o Outcome) {
	l.note(&Entry{Kind: KindOutcome, Intent: uint64(intent), Call: Call{Decision: decision}, Outcome: o.clipped()})
}

// Refuse records an authenticated call that was not let through. It does not wait.
func (l *Log) Refuse(c Call, o Outcome) {
	if c.Decision = Refuse; c.Signed != nil && len(c.Signed.Base) > maxRefusedBase {
		c.Signed = nil
	}
	l.note(&Entry{Kind: KindRefusal, Call: c.clipped(maxListed), Outcome: o.clipped()})
}

// RefuseUnmetered is Refuse for a call that no rate limit holds back. A flood
// of those is counted, so that one app cannot fill the disk for all.
func (l *Log) RefuseUnmetered(c Call, o Outcome) {
	if name := c.App + "/" + o.Code; l.tally.admit(name) {
		l.Refuse(c, o)
	} else {
		l.Count(name)
	}
}

// Count counts a refusal that gets no entry. Names must come from a bounded set.
func (l *Log) Count(name string) { l.tally.add(name) }

// note queues an entry, and returns its number and the commit that will cover it.
func (l *Log) note(e *Entry) (uint64, *commit) {
	object := encode(e)
	l.mu.Lock()
	defer l.mu.Unlock()
	// Refusals come without end while the disk is away, and must not take the outcomes' room.
	room := maxQueue
	if e.Kind == KindRefusal {
		room /= 2
	}
	// A posted change stays in its inbox. Any other has no second chance, and comes only as often as someone edits a file.
	if len(l.queue) > room && (e.Change == nil || e.Change.ID != "") {
		l.Count("unrecorded/" + string(e.Kind))
		return 0, l.commit
	}
	retry.Nudge(l.pending)
	return l.link(e.Kind, object), l.commit
}

// link needs the lock.
func (l *Log) link(kind Kind, object []byte) uint64 {
	if l.queue, l.head = l.head.appendEntry(l.queue, time.Now(), object); kind != KindSeal {
		l.news = l.head.seq
	}
	return l.head.seq
}
