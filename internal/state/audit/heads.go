package audit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// HeadPrefix and a chain's name make the name of its Head in the ledger.
const HeadPrefix = "audit-head "

const (
	// recordFormat is that of the audit log's records in the ledger.
	recordFormat = 1
	// ledgerWait bounds each use of the ledger, on which no call waits.
	ledgerWait = 2 * time.Second
)

// A Ledger holds what the log must not lose with its own folder: how far each
// chain has come, and the changes that wait for a gateway to record them.
type Ledger struct {
	Records ledger.Records
	Vault   *vault.Vault
}

// A Head is an entry that a chain had on disk, and where that was.
type Head struct {
	Format int    `json:"format"`
	Chain  string `json:"chain"`
	Seq    uint64 `json:"seq"`
	Hash   string `json:"hash"`
	Host   string `json:"host"`
	Dir    string `json:"dir"`
	// Behind says that the ledger has lost what came later, and is being given it back.
	Behind bool `json:"behind,omitempty"`
}

// whereabouts tell a folder from those of the other gateways on a ledger.
func whereabouts(dir string) (host, absolute string) {
	host, _ = os.Hostname()
	absolute, _ = filepath.Abs(dir)
	if resolved, err := filepath.EvalSymlinks(absolute); err == nil {
		absolute = resolved
	}
	return host, absolute
}

func (h Head) belongsIn(dir string) bool {
	host, absolute := whereabouts(dir)
	return h.Host == host && h.Dir == absolute
}

func (l *Ledger) heads() vault.Table[Head] {
	return vault.Table[Head]{Records: l.Records, Vault: l.Vault}
}

func (l *Ledger) head(ctx context.Context, chain string) (vault.Row[Head], error) {
	row, err := l.heads().Get(ctx, HeadPrefix+chain)
	return row, cmp.Or(err, checkFormat(HeadPrefix+chain, row.Value.Format))
}

func checkFormat(record string, format int) error {
	if format > recordFormat {
		return fmt.Errorf("the record %q has format %d, and this version reads only %d", record, format, recordFormat)
	}
	return nil
}

// patiently outlasts a cut connection, and a store's restart. It is for a start, which has no later chance.
func patiently(ctx context.Context, ask func() error) (err error) {
	_ = retry.Persist(ctx, catchUpPatience, func() error {
		if err = ask(); unreadable(err) { // the store has answered
			return nil
		}
		return err
	})
	return err
}

// Heads returns those of all chains.
func (l *Ledger) Heads(ctx context.Context) (heads []Head, err error) {
	err = l.eachHead(ctx, func(row vault.Row[Head]) error {
		heads = append(heads, row.Value)
		return nil
	})
	return heads, err
}

func (l *Ledger) eachHead(ctx context.Context, visit func(vault.Row[Head]) error) error {
	names, err := l.Records.RecordNames(ctx, HeadPrefix)
	for _, name := range names {
		row, failure := l.head(ctx, strings.TrimPrefix(name, HeadPrefix))
		if failure == nil && row.Exists() {
			failure = visit(row)
		}
		err = cmp.Or(err, failure)
	}
	return err
}

// setHead does nothing if another has changed the head since it was read.
func (l *Ledger) setHead(ctx context.Context, old vault.Row[Head], head Head) error {
	name := HeadPrefix + head.Chain
	_, err := l.heads().Swap(ctx, name, old, l.heads().Seal(name, head, time.Now().Add(vault.Forever)))
	return err
}

// Forget ends the comparison of a chain with the ledger, in the name of a change, which it posts first.
func (l *Ledger) Forget(ctx context.Context, chain, reason string) error {
	row, err := l.head(ctx, chain)
	if err == nil && !row.Exists() {
		return fmt.Errorf("the ledger has no note of a chain %q", chain)
	}
	change := Change{Action: Forget, Target: "chain:" + chain, Reason: reason}
	if err == nil { // one that cannot be read can be forgotten too
		change.Items = []Item{{Name: "head", Before: fmt.Sprint(row.Value.Seq, " ", row.Value.Hash)}}
	}
	return l.Do(ctx, change, func() error {
		stored, err := l.Records.Record(ctx, HeadPrefix+chain)
		if err == nil {
			_, err = l.Records.Swap(ctx, HeadPrefix+chain, stored.Value, ledger.Record{})
		}
		return err
	})
}

// checkHead holds a chain's folder to the ledger, before the chain is continued and its head overwritten.
func (l *Log) checkHead(dir string) error {
	if l.options.Ledger == nil {
		return nil
	}
	var row vault.Row[Head]
	err := patiently(context.Background(), func() (err error) {
		ctx, cancel := context.WithTimeout(context.Background(), ledgerWait)
		defer cancel()
		row, err = l.options.Ledger.head(ctx, filepath.Base(dir))
		return err
	})
	switch {
	case unreadable(err):
		return fmt.Errorf("%s cannot be compared with the ledger, and may be %w: %w", dir, errDamaged, err)
	case err != nil: // which says nothing about the chain
		return fmt.Errorf("its chain cannot be compared with the ledger: %w", err)
	case !row.Exists():
		return nil
	}
	if found, err := hasEntry(dir, row.Value); found || err != nil {
		return err
	}
	return fmt.Errorf("%s is %w: it lacks entry %d as the ledger noted it, so it was cut, rewritten or restored", dir, errDamaged, row.Value.Seq)
}

// hasEntry is also true of an entry that is older than all that is kept. Verify tells whether that has expired.
func hasEntry(dir string, head Head) (found bool, err error) {
	paths, err := listed(dir, segmentName)
	if err != nil || len(paths) == 0 {
		return false, err
	}
	after := slices.IndexFunc(paths, func(path string) bool { return filepath.Base(path) > segmentFor(head.Seq) })
	if after == 0 {
		return true, nil
	} else if after < 0 {
		after = len(paths)
	}
	start := fmt.Appendf(nil, `%s%s%s"seq":%d,`, hashOpen, head.Hash, hashClose, head.Seq)
	_, err = eachLine(paths[after-1], func(line []byte) error {
		found = found || bytes.HasPrefix(line, start)
		return nil
	})
	return found, err
}

// keepNoting has a goroutine of its own, so that a ledger that is down holds up no seal.
func (l *Log) keepNoting(ctx context.Context) {
	if l.options.Ledger == nil {
		return
	}
	defer retry.Background(ctx, l.surveyHeads)()
	failing := false
	retry.Every(ctx, l.options.SealInterval, func() {
		err := l.noteHead(ctx)
		if errors.Is(err, errWentBack) {
			if err = l.catchUp(ctx, true); err == nil {
				l.noted = 0
				err = l.noteHead(ctx)
			}
		}
		if err != nil && !failing && ctx.Err() == nil {
			l.log.Warn("the audit log's head is not noted until the ledger is back", "error", err)
		}
		failing = err != nil
	})
}

// noteHead notes only what is durable, so that no crash looks like a cut.
func (l *Log) noteHead(ctx context.Context) error {
	l.mu.Lock()
	at := l.durable
	l.mu.Unlock()
	if l.options.Ledger == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, ledgerWait)
	defer cancel()
	old, err := l.options.Ledger.head(ctx, at.chain)
	switch {
	case err != nil:
	case old.Value.Seq < l.noted: // a new head would hide that
		err = errWentBack
	case at.seq != l.noted:
		if err = l.options.Ledger.setHead(ctx, old, l.headAt(at)); err == nil {
			l.noted = at.seq
		}
	}
	return err
}

func (l *Log) headAt(at position) Head {
	head := Head{Format: recordFormat, Chain: at.chain, Seq: at.seq, Hash: at.hash.String()}
	head.Host, head.Dir = whereabouts(l.options.Dir)
	return head
}

// surveyHeads looks for chains that were removed whole. It also brings the heads
// of idle chains under the current ledger key, as nothing else would.
func (l *Log) surveyHeads(ctx context.Context) {
	book := l.options.Ledger
	visit := func(row vault.Row[Head]) error {
		head := row.Value
		if _, err := os.Stat(filepath.Join(l.options.Dir, head.Chain)); errors.Is(err, fs.ErrNotExist) && head.belongsIn(l.options.Dir) {
			l.log.Error("ALERT: an audit chain has been removed; run qifeng audit verify", "alert", true, "chain", head.Chain, "entries", head.Seq)
		}
		if head.Chain == l.Chain() || vault.KeyOf(row.Record.Value) == book.Vault.KeyIDs()[0] {
			return nil
		}
		return book.setHead(ctx, row, head)
	}
	err := patiently(ctx, func() error { return book.eachHead(ctx, visit) })
	if err != nil && ctx.Err() == nil {
		l.log.Error("the audit folder could not be compared with the ledger; run qifeng audit verify", "error", err)
	}
}

// checkHeads comes after all has been read. The hashes were compared on the way.
func (v *verifier) checkHeads(s Source) {
	for _, head := range s.Heads {
		switch c := v.chains[head.Chain]; {
		case c == nil && slices.ContainsFunc(s.Paths, head.belongsIn):
			v.problem("chain %s is missing: the ledger has it in this folder, with %d entries", head.Chain, head.Seq)
		case c == nil:
			v.Elsewhere = append(v.Elsewhere, head)
		case head.Seq > c.Last:
			v.problem("chain %s was cut: it ends at entry %d, and the ledger has it at %d", c.Name, c.Last, head.Seq)
		case head.Seq >= c.First:
			c.Noted = head.Seq
		}
	}
}
