package ledgerops

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/emmansun/gmsm/sm3"
	"github.com/klauspost/compress/zstd"

	"github.com/qifeng-gateway/qifeng/internal/state/fleet"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/ledger"
)

type exporter struct {
	*Ledger
	skipDamaged bool
	lines       *json.Encoder
	done        Counts
}

// Export writes all but the nonces. It opens each value, so that what it writes
// can be imported. Damage ends it, unless the item is to be reported and left out.
func (l *Ledger) Export(ctx context.Context, w io.Writer, skipDamaged bool) (Counts, error) {
	compressed, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return Counts{}, err
	}
	digest := sm3.New()
	e := &exporter{Ledger: l, skipDamaged: skipDamaged, lines: json.NewEncoder(io.MultiWriter(compressed, digest))}
	if err = e.lines.Encode(header{formatName, formatVersion, time.Now().UTC()}); err == nil {
		err = e.everything(ctx)
	}
	if err == nil {
		err = e.lines.Encode(line{Footer: l.Vault.Seal(nil, digest.Sum(nil), footerPlace)})
	}
	return e.done, cmp.Or(err, compressed.Close())
}

// everything lists each kind before the kind that it refers to, which a gateway
// writes earlier: so a key's task is there, and a task's context.
func (e *exporter) everything(ctx context.Context) error {
	err := e.eachRecord(ctx, "", func(name string) error {
		if strings.HasPrefix(name, owners.Prefix) || name == fleet.RecordName { // running gateways write that anew
			return nil
		}
		return e.unlessSkipped(e.copyRecord(ctx, name))
	})
	if err != nil {
		return err
	}
	logs, err := e.Store.LogNames(ctx)
	if err != nil {
		return err
	}
	err = e.eachRecord(ctx, owners.Prefix, func(name string) error {
		if _, hasLog := slices.BinarySearch(logs, strings.TrimPrefix(name, owners.TaskPrefix)); hasLog {
			return nil
		}
		return e.unlessSkipped(e.copyRecord(ctx, name))
	})
	if err != nil {
		return err
	}
	return e.each(ctx, logs, func(name string) error { return e.task(ctx, name) })
}

// ErrDamage ends an export that was not told to skip damage.
var ErrDamage = errors.New("the ledger is not whole")

func (e *exporter) unlessSkipped(err error) error {
	if e.skipDamaged {
		return err
	}
	return fatal(err)
}

// fatal makes a Damage an error that ends the work.
func fatal(err error) error {
	if IsDamage(err) {
		return fmt.Errorf("%w: %s", ErrDamage, err.Error())
	}
	return err
}

func (e *exporter) copyRecord(ctx context.Context, name string) error {
	r, err := e.record(ctx, name)
	if err != nil {
		return err
	}
	return e.write(r)
}

func (e *exporter) write(r record) error {
	if r.Value == nil {
		return nil
	}
	if !utf8.ValidString(r.name) {
		return damagef("record %q has a name that JSON cannot hold", r.name)
	}
	e.done.Records++
	return e.lines.Encode(line{Record: &recordLine{r.name, r.Expires.UTC(), r.Value}})
}

func (e *exporter) task(ctx context.Context, name string) error {
	head, follows, err := e.beginTask(ctx, name)
	if err != nil || !follows {
		return e.unlessSkipped(err)
	}
	e.done.Tasks++
	if err := e.lines.Encode(line{Log: &logLine{name, stateNames[head.State], cursor(head.Last), head.Bytes, head.Expires.UTC()}}); err != nil {
		return err
	}
	// Now that the log has begun, it cannot be left out.
	return fatal(e.walk(ctx, name, head, func(entry ledger.Entry) error {
		if _, err := openEvent(e.Vault, name, entry); err != nil {
			return err
		}
		e.done.Events++
		return e.lines.Encode(line{Event: &eventLine{cursor(entry.Cursor), entry.Data}})
	}))
}

// beginTask writes the owner, and says whether a log is to follow.
func (e *exporter) beginTask(ctx context.Context, name string) (head ledger.Log, follows bool, err error) {
	owner, err := e.owner(ctx, ownerName(name))
	if err == nil {
		err = e.write(owner.record)
	}
	if err == nil {
		head, err = e.head(ctx, name)
	}
	switch {
	case err != nil || head.State == ledger.Missing:
		return head, false, err
	case owner.Value == nil:
		e.Report(fmt.Errorf("task %q is left out: it has no owner, so nobody can read it", name))
		return head, false, nil
	case head.State == ledger.Importing:
		return head, false, halfImported(name)
	case e.skipDamaged:
		err = e.walk(ctx, name, head, func(entry ledger.Entry) error {
			_, err := openEvent(e.Vault, name, entry)
			return err
		})
	}
	return head, err == nil, err
}
