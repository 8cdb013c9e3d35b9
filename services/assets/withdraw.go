package assets

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/services/assets/pack"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

const (
	queue = "assets"
	// revokedRecord is the ledger's own list of revoked content, which outlasts a restore of the database.
	revokedRecord = "assets revoked v1"
)

// Deactivate affects new sessions only.
func (r *Registry) Deactivate(ctx context.Context, id string, status Status) error {
	return r.change(ctx, func(e *edit) error {
		entry := e.entry(id)
		if entry.Status = status; status == Inactive {
			entry.At[Shadow], entry.At[Canary] = nil, nil
		} else if e.entry(id).live() == nil {
			return fmt.Errorf("%s is not in production", id)
		}
		e.set(id, entry)
		return nil
	})
}

func revokedIn(l *ledgerops.Ledger) vault.Table[map[string]time.Time] {
	return vault.Table[map[string]time.Time]{Records: l.Store, Vault: l.Vault}
}

// Revoke takes back a version, and any other of the asset's with the same content. It returns once the gateways' ledger knows of the sessions that have it.
func (r *Registry) Revoke(ctx context.Context, v asset.Version) error {
	err := r.ledger(func(l *ledgerops.Ledger) error {
		_, err := revokedIn(l).Update(ctx, revokedRecord, func(row vault.Row[map[string]time.Time]) (vault.Row[map[string]time.Time], error) {
			all := map[string]time.Time{contentKey(v): time.Now().UTC()}
			maps.Copy(all, row.Value)
			return revokedIn(l).Seal(revokedRecord, all, time.Now().Add(vault.Forever)), nil
		})
		if err != nil {
			return err
		}
		return r.endForgotten(ctx, l, v.ID)
	})
	if err == nil {
		err = r.CatchUp(ctx)
	}
	if err == nil {
		_, err = r.announce(ctx, contentKey(v))
	}
	return err
}

// CatchUp revokes what the ledger lists and the database does not, as after a crash or a restore.
func (r *Registry) CatchUp(ctx context.Context) error {
	var listed vault.Row[map[string]time.Time]
	if err := r.ledger(func(l *ledgerops.Ledger) (err error) {
		listed, err = revokedIn(l).Get(ctx, revokedRecord)
		return err
	}); err != nil {
		return err
	}
	err := r.change(ctx, func(e *edit) error {
		for key := range listed.Value {
			if v := versionOf(key); !e.isRevoked(v) {
				e.revoke(v)
			}
		}
		if len(e.changed) == 0 {
			return errUnchanged
		}
		return nil
	})
	if err != nil && !errors.Is(err, errUnchanged) {
		return err
	}
	r.caughtUp.Store(true)
	return nil
}

var errUnchanged = errors.New("nothing to change")

func versionOf(contentKey string) (v asset.Version) {
	v.ID, v.Digest, _ = strings.Cut(contentKey, " ")
	return v
}

func (e *edit) revoke(v asset.Version) {
	e.shelfToChange(v.ID).Revoked[contentKey(v)] = time.Now().UTC()
	e.write.Jobs = append(e.write.Jobs, database.Job{Queue: queue, Row: contentKey(v)})
	entry := e.entry(v.ID)
	for stage, h := range entry.At {
		if h != nil && h.Digest == v.Digest {
			if entry.At[stage] = nil; Stage(stage) == Production {
				entry.Recalled = h
			}
		}
	}
	if entry.Versions > 0 {
		e.set(v.ID, entry)
	}
}

// keepAnnouncing is a revocation's job. It goes on while sessions are held, in case the ledger loses them.
func (r *Registry) keepAnnouncing(ctx context.Context, job database.Job) (again time.Duration) {
	until, err := r.announce(ctx, job.Row)
	if err != nil {
		r.log.Warn("the gateways cannot be told of a revoked asset yet", "asset", job.Row, "error", err)
		return 200 * time.Millisecond
	} else if time.Now().Before(until) {
		return 15 * time.Second
	}
	return 0
}

// announce holds the sessions that were open at the revocation, and their callers, for one lifetime of a session from then.
func (r *Registry) announce(ctx context.Context, key string) (until time.Time, _ error) {
	e, v := r.look(ctx), versionOf(key)
	at, ended := e.shelf(pack.PackageOf(v.ID)).Revoked[key], map[string]identity.Principal{}
	until = at.Add(e.SessionLifetime)
	e.fail(r.recipients(ctx, v.ID, at.Add(-longestSession), func(got Recipient) error {
		if got.Digest == v.Digest && got.Standing() == "ended" {
			ended[got.ID], until = got.Caller, later(until, got.Ends)
		}
		return nil
	}))
	if e.err != nil || len(ended) == 0 {
		return at.Add(time.Minute), e.err
	}
	return until, r.ledger(func(l *ledgerops.Ledger) error {
		return revocation.NewTable(l.Store, l.Vault).EndSessions(ctx, ended, at, until, v.ID)
	})
}

// longestSession is the most that a config may allow.
const longestSession = 7 * 24 * time.Hour

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Clear takes the mark for review off a session. Once all of its caller's held sessions are cleared, that caller may call without naming one again.
func (r *Registry) Clear(ctx context.Context, id string) (released bool, _ error) {
	s, err := get[Session](ctx, r, "asset_sessions", id)
	if err != nil {
		return false, err
	} else if _, err := r.db.Commit(ctx, database.Write{Row: id, If: database.SQL(`UPDATE asset_sessions SET cleared = $1 WHERE id = $2`, time.Now().UnixMilli(), id)}); err != nil {
		return false, err
	}
	others, err := r.column(ctx, database.SQL(`SELECT id FROM asset_sessions WHERE owner = $1 AND cleared = 0 AND opened > $2`, database.Owner(s.Caller), time.Now().Add(-2*longestSession).UnixMilli()))
	if err != nil {
		return false, err
	}
	err = r.ledger(func(l *ledgerops.Ledger) error {
		table := revocation.NewTable(l.Store, l.Vault)
		list, err := table.Read(ctx)
		if _, held := list.Match([]revocation.Target{revocation.CallerTarget(s.Caller)}); !held {
			return err
		}
		for _, other := range others {
			if _, held := list.Match([]revocation.Target{{Kind: revocation.Session, ID: other, App: s.Caller.App}}); held {
				return nil
			}
		}
		released = true
		return table.Lift(ctx, revocation.CallerTarget(s.Caller))
	})
	return released, err
}
