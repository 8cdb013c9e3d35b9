package payments

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

const (
	queue = "payments"
	// maxOpen is for each caller, so that none can bury the approvers in drafts.
	maxOpen = 1000
)

var (
	draftID = regexp.MustCompile(`^draft-[A-Z2-7]{26}$`)
	// errUnchanged ends an update with nothing to store.
	errUnchanged = errors.New("nothing to change")
)

// ErrNoDraft is also for another's.
const ErrNoDraft refusal = "there is no such draft"

// Records are what the service remembers. They need no keys, so a command can use them alone.
type Records struct {
	DB *database.DB
	// Ledger lends the gateways' ledger.
	Ledger func(use func(*ledgerops.Ledger) error) error
}

func (r Records) find(ctx context.Context, where database.Statement) ([]*Draft, error) {
	return database.Find(ctx, r.DB, "drafts", where, func(version int64) *Draft { return &Draft{version: version} })
}

// Draft returns one by its ID. If its time is over, it has expired first.
func (r Records) Draft(ctx context.Context, id string) (*Draft, error) {
	d, err := r.get(ctx, id)
	if err != nil {
		return nil, err
	}
	return r.update(ctx, d, (*Draft).expire)
}

func (r Records) get(ctx context.Context, id string) (*Draft, error) {
	if !draftID.MatchString(id) {
		return nil, ErrNoDraft
	}
	found, err := r.find(ctx, database.SQL(`id = $1`, id))
	if err != nil {
		return nil, err
	} else if found == nil {
		return nil, ErrNoDraft
	}
	return found[0], nil
}

// List visits the drafts in a state, the oldest first.
func (r Records) List(ctx context.Context, state State, visit func(*Draft) error) error {
	for due, id := int64(0), ""; ; {
		page, err := r.find(ctx, database.SQL(`state = $1 AND (due, id) > ($2, $3) ORDER BY due, id LIMIT 200`, state, due, id))
		if err != nil || page == nil {
			return err
		}
		for _, d := range page {
			if due, id = d.due(), d.Intent.DraftID; err == nil {
				err = visit(d)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (d *Draft) due() int64 {
	if d.State.awaitsPeople() {
		return d.Intent.ExpiresAt.UnixMilli()
	}
	if first := slices.IndexFunc(d.Steps, func(s Step) bool { return s.State.isAtCore() }); d.State.isAtCore() {
		return d.Steps[first].At.UnixMilli()
	}
	return d.Since().UnixMilli()
}

// jobs are those of the latest step.
func (d *Draft) jobs() []database.Job {
	jobs := []database.Job{{Queue: queue, Row: d.Intent.DraftID}}
	if d.State.awaitsPeople() {
		jobs = append(jobs, database.Job{Queue: noticeQueue, Row: fmt.Sprint(d.Intent.DraftID, " ", len(d.Steps))})
	}
	return jobs
}

func (r Records) create(ctx context.Context, d *Draft) error {
	id, owner := d.Intent.DraftID, database.Owner(d.Caller.Principal)
	sealed, err := r.DB.Seal("drafts", id, d)
	if err != nil {
		return err
	}
	made, err := r.DB.Commit(ctx, database.Write{Row: id, Jobs: d.jobs(), If: database.SQL(`
		INSERT INTO drafts (id, owner, company, state, due, version, sealed) SELECT $1, $2, $3, $4, CAST($5 AS BIGINT), 1, $6
		WHERE (SELECT count(*) FROM drafts WHERE owner = $2 AND state IN ($4, $7)) < $8`, id, owner, d.Intent.Company, d.State, d.due(), sealed, AwaitingChecker, maxOpen)})
	if err == nil && !made {
		return refusal("this caller has 1,000 drafts that wait for approval; withdraw some")
	}
	return err
}

// update applies a change to a draft as it was read, and to a fresh copy for as long as someone else is quicker.
// Each step is stored with a job, in one transaction. For the last approval, that job is the submission's outbox.
func (r Records) update(ctx context.Context, d *Draft, change func(*Draft) error) (*Draft, error) {
	for {
		next := *d
		if err := change(&next); errors.Is(err, errUnchanged) {
			return d, nil
		} else if err != nil {
			return d, err
		}
		write, err := r.replace(&next)
		if err != nil {
			return d, err
		} else if len(next.Steps) == len(d.Steps) {
			write.Jobs = nil
		}
		if made, err := r.DB.Commit(ctx, write); err != nil {
			return d, err
		} else if made {
			return &next, nil
		}
		fresh, err := r.get(ctx, d.Intent.DraftID)
		if err != nil {
			return d, err
		}
		d = fresh
	}
}

func (r Records) replace(d *Draft) (database.Write, error) {
	id := d.Intent.DraftID
	sealed, err := r.DB.Seal("drafts", id, d)
	d.version++
	return database.Write{Row: id, Jobs: d.jobs(), If: database.SQL(
		`UPDATE drafts SET state = $1, due = $2, version = $3, sealed = $4 WHERE id = $5 AND version = $6`, d.State, d.due(), d.version, sealed, id, d.version-1)}, err
}

// AskToAbort has the reconciler ask the core for its word that a payment will never be executed.
func (r Records) AskToAbort(ctx context.Context, id, by, reason string) error {
	d, err := r.get(ctx, id)
	if err == nil {
		_, err = r.update(ctx, d, func(d *Draft) error { return d.askToAbort(by, reason) })
	}
	return err
}

// Mend is the database.Mender of drafts.
func (r Records) Mend(id string, version int64, sealed []byte) (database.Write, error) {
	d := &Draft{version: version}
	if err := r.DB.Unseal("drafts", id, sealed, d); err != nil {
		return database.Write{}, err
	} else if d.restored() != nil && d.Audited == len(d.Steps) {
		return database.Write{}, nil
	}
	return r.replace(d)
}
