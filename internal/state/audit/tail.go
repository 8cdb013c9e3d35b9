package audit

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// catchUpPatience lets a start outlast a store's restart or failover.
const catchUpPatience = 30 * time.Second

var errWentBack = errors.New("the ledger has an older head than it was given")

// A Tail is what a chain has past the head that the ledger noted. Its entries are
// not verified, so believe only what opens under the ledger's key.
type Tail struct {
	// Behind says that the ledger has lost what it knew of the chain. Options.CatchUp may find that out.
	Behind bool

	book *Ledger
	dir  string
	head vault.Row[Head]
	// noted is the time of the head's entry, and last the latest entry, as far as they were read.
	noted time.Time
	last  position
}

// Noted reports whether the ledger has a head. It has none for a chain that is new, or of an earlier release.
func (t *Tail) Noted() bool { return t.head.Exists() }

// Flag notes in the ledger that it is behind, until the head next moves.
func (t *Tail) Flag(ctx context.Context) (err error) {
	if head := t.head.Value; t.Noted() && !head.Behind {
		head.Behind = true
		if err = t.book.setHead(ctx, t.head, head); err == nil {
			t.head, err = t.book.head(ctx, head.Chain)
		}
	}
	return err
}

// Read visits the entries after the head, until visit returns io.EOF. Of those before
// a time it visits only the changes. With an overlap it begins so long before the head.
func (t *Tail) Read(overlap time.Duration, callsFrom time.Time, visit func(*Entry) error) error {
	paths, err := listed(t.dir, segmentName)
	if err != nil {
		return err
	}
	head, first := t.head.Value.Seq, max(0, len(paths)-1)
	for first > 0 && filepath.Base(paths[first]) > segmentFor(head) {
		first--
	}
	since := t.noted.Add(-overlap)
	for ; first > 0 && overlap > 0; first-- {
		if e, _ := firstEntry(paths[first]); e != nil && e.Time.Before(since) {
			break
		}
	}
	// Most lines are passed over, so times are compared as they are written.
	from, calls := since.UTC().Format(timeLayout), callsFrom.UTC().Format(timeLayout)
	for _, path := range paths[first:] {
		err := eachEntryLine(path, func(seq uint64, hash envelope.Digest, at, rest, line []byte) error {
			if t.last.seq, t.last.hash = seq, hash; seq == head {
				t.noted, _ = time.Parse(timeLayout, string(at))
			}
			var e Entry
			if seq <= head && (overlap == 0 || string(at) < from) ||
				string(at) < calls && !bytes.HasPrefix(rest, []byte(`,"kind":"change"`)) || json.Unmarshal(line, &e) != nil {
				return nil
			}
			return visit(&e)
		})
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

// LastCall returns the chain's latest intent or refusal that has a signature and precedes an entry, or nil if there is none since a time.
func (t *Tail) LastCall(since time.Time, before uint64) (*Entry, error) {
	paths, err := listed(t.dir, segmentName)
	var last []byte
	from, recent := since.UTC().Format(timeLayout), true
	for i := len(paths) - 1; i >= 0 && err == nil && recent && last == nil; i-- {
		err = eachEntryLine(paths[i], func(seq uint64, _ envelope.Digest, at, rest, line []byte) error {
			if string(at) < from {
				recent = false
			} else if seq < before && bytes.Contains(rest, []byte(`"signed":{`)) {
				last = append(last[:0], line...)
			}
			return nil
		})
	}
	var e *Entry
	if json.Unmarshal(last, &e) != nil {
		return nil, err
	}
	return e, err
}

// eachEntryLine passes over damage, which is for Verify to find, and over a segment that has just expired.
func eachEntryLine(path string, visit func(seq uint64, hash envelope.Digest, at, rest, line []byte) error) error {
	_, err := eachLine(path, func(line []byte) error {
		hash, hashed, isEntry := splitEntry(line)
		digits, rest, _ := bytes.Cut(bytes.TrimPrefix(hashed, []byte(`"seq":`)), []byte(`,"time":"`))
		at, rest, _ := bytes.Cut(rest, []byte(`"`))
		if seq, err := strconv.ParseUint(string(digits), 10, 64); isEntry && err == nil {
			return visit(seq, hash, at, rest, line)
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, bufio.ErrTooLong) {
		return nil
	}
	return err
}

// catchUp offers this chain and the idle ones; a gateway that runs sees to its own.
// No head moves before it has succeeded, so after an interruption it all happens again.
func (l *Log) catchUp(ctx context.Context, wentBack bool) error {
	if l.options.CatchUp == nil {
		return nil
	}
	dirs, err := listed(l.options.Dir, chainName)
	if err != nil {
		return err
	}
	var tails []*Tail
	for _, dir := range dirs {
		if own := dir == l.segments.dir; own || idle(dir) {
			head, err := l.options.Ledger.head(ctx, filepath.Base(dir))
			if err != nil && !unreadable(err) { // such a head counts as none
				return err
			}
			if own && !wentBack { // so that a loss shows even before the first note
				l.noted = head.Value.Seq
			}
			behind := own && wentBack || !head.Exists() || head.Value.Behind
			tails = append(tails, &Tail{Behind: behind, book: l.options.Ledger, dir: dir, head: head, last: position{chain: filepath.Base(dir)}})
		}
	}
	if err := l.options.CatchUp(ctx, tails); err != nil {
		return err
	}
	for _, t := range tails {
		if t.Behind && t.dir != l.segments.dir && t.last.seq > t.head.Value.Seq {
			// The head of a chain that was rewritten is evidence. After a failure the next start reads the tail again.
			if continues, _ := hasEntry(t.dir, t.head.Value); continues || !t.Noted() {
				_ = l.options.Ledger.setHead(ctx, t.head, l.headAt(t.last))
			}
		}
	}
	return nil
}

func unreadable(err error) bool {
	return errors.Is(err, vault.ErrDamaged) || errors.Is(err, ledger.ErrDamaged) || errors.As(err, new(vault.UnknownKeyError))
}

func idle(dir string) bool {
	lock := flock.New(filepath.Join(dir, "lock"))
	defer func() { _ = lock.Unlock() }()
	free, err := lock.TryLock()
	return free || err != nil
}
