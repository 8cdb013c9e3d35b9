package ledgerops

import (
	"context"
	"errors"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// Counts say how much there is.
type Counts struct{ Tasks, Events, Records int }

// A Census is what Check saw, whole or not.
type Census struct {
	Counts
	// ByKey counts the events and records under each key, also under unknown ones.
	ByKey map[vault.KeyID]Counts
}

// add counts a value for which opening gave err.
func (c *Census) add(one Counts, sealed []byte, err error) {
	c.Events, c.Records = c.Events+one.Events, c.Records+one.Records
	if err == nil || errors.As(err, new(vault.UnknownKeyError)) {
		id := vault.KeyOf(sealed)
		c.ByKey[id] = Counts{Events: c.ByKey[id].Events + one.Events, Records: c.ByKey[id].Records + one.Records}
	}
}

// Check opens everything, and reports each Damage.
func (l *Ledger) Check(ctx context.Context) (*Census, error) {
	census := &Census{ByKey: map[vault.KeyID]Counts{}}
	err := l.eachRecord(ctx, "", func(name string) error {
		r, err := l.record(ctx, name)
		if r.Value != nil {
			census.add(Counts{Records: 1}, r.Value, err)
		}
		if err == nil && strings.HasPrefix(name, owners.Prefix) {
			_, err = r.asOwner()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return census, l.eachLog(ctx, func(name string) error { return l.checkLog(ctx, name, census) })
}

func (l *Ledger) checkLog(ctx context.Context, name string, census *Census) error {
	// The owner comes before the log and goes after it, so it is read first.
	owner, ownerErr := l.record(ctx, ownerName(name))
	if ownerErr != nil && !IsDamage(ownerErr) { // damage was reported with the records
		return ownerErr
	}
	head, err := l.head(ctx, name)
	if err != nil || head.State == ledger.Missing {
		return err
	}
	census.Tasks++
	if ownerErr == nil && owner.Value == nil {
		l.Report(damagef("task %q has no owner", name))
	}
	if head.State == ledger.Importing {
		l.Report(halfImported(name))
	}
	err = l.walk(ctx, name, head, func(entry ledger.Entry) error {
		_, err := openEvent(l.Vault, name, entry)
		if census.add(Counts{Events: 1}, entry.Data, err); err != nil {
			l.Report(err)
		}
		return nil
	})
	if errors.Is(err, errGone) {
		return nil
	}
	return err
}

func halfImported(name string) error {
	return damagef("task %q is half imported; finish the import that began it", name)
}
