package tokens

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// The gateways check a token by its signature, so whatever ends one early must reach their ledger. Each such change has a job that takes it there.

const queue = "tokens"

// A job's row is one of these, an ID, and for a consent the number of its grant.
const (
	consentGiven     = "given"
	consentWithdrawn = "withdrawn"
	tokenRevoked     = "revoked"
)

// withdrawnPrefix starts the ledger's record of a withdrawal, which outlasts the loss of the database.
const withdrawnPrefix = "consent withdrawn v1 "

// Run announces changes until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	return s.DB.Work(ctx, database.Queue{Name: queue, Concurrency: 4, Lease: 10 * time.Second, Work: func(ctx context.Context, job database.Job) time.Duration {
		err := s.announce(ctx, job.Row)
		if err == nil || errors.Is(err, ErrNoConsent) {
			return 0
		}
		s.log.Warn("the gateways cannot be told yet", "news", job.Row, "error", err)
		if errors.Is(err, revocation.ErrFull) { // each try is an entry in the audit log
			return time.Minute
		}
		return time.Second
	}})
}

func (r Records) announce(ctx context.Context, row string) error {
	var news, id string
	var grant int
	_, _ = fmt.Sscan(row, &news, &id, &grant) // a token has no grant
	if news == tokenRevoked {
		return r.Ledger(func(l *ledgerops.Ledger) error {
			return revoke(ctx, l, id, time.Now().Add(longestLife), "revoked by its client")
		})
	}
	c, err := r.Consent(ctx, id)
	if err != nil {
		return err
	} else if news == consentWithdrawn {
		return r.AnnounceWithdrawal(ctx, c)
	}
	g := c.grants()[min(grant, len(c.Amended))]
	change := audit.Change{Action: audit.Consent, Target: "consent:" + c.ID, Until: g.Ends, Reason: "given by " + g.GivenBy, Items: []audit.Item{
		{Name: "tenant", After: c.Tenant}, {Name: "subject", After: c.Subject}, {Name: "client", After: g.Client}, {Name: "scopes", After: strings.Join(g.Scopes, " ")},
	}}
	for _, account := range g.Accounts {
		change.Items = append(change.Items, audit.Item{Name: "account", After: account})
	}
	return r.Ledger(func(l *ledgerops.Ledger) error { return l.Audit().Do(ctx, change, func() error { return nil }) })
}

// AnnounceWithdrawal does what the withdrawal's job would, for a command that cannot wait for one. A second call does nothing.
func (r Records) AnnounceWithdrawal(ctx context.Context, c *Consent) error {
	return r.Ledger(func(l *ledgerops.Ledger) error {
		table, name := withdrawals(l), withdrawnPrefix+c.ID
		note := func(announced bool) (vault.Row[withdrawal], error) {
			return table.Update(ctx, name, func(row vault.Row[withdrawal]) (vault.Row[withdrawal], error) {
				return table.Seal(name, withdrawal{c.Withdrawn, announced || row.Value.Announced}, time.Now().Add(max(time.Until(c.Ends), 0)+24*time.Hour)), nil
			})
		}
		if noted, err := note(false); err != nil || noted.Value.Announced {
			return err
		}
		// Its tokens expire within the hour. The rest of the day is for the gateways to find its tasks.
		if err := revoke(ctx, l, c.ID, time.Now().Add(24*time.Hour), "withdrawn by "+c.WithdrawnBy); err != nil {
			return err
		}
		_, err := note(true)
		return err
	})
}

type withdrawal struct {
	At        time.Time `json:"at"`
	Announced bool      `json:"announced"`
}

func withdrawals(l *ledgerops.Ledger) vault.Table[withdrawal] {
	return vault.Table[withdrawal]{Records: l.Store, Vault: l.Vault}
}

// revoke is "qifeng revoke token".
func revoke(ctx context.Context, l *ledgerops.Ledger, id string, until time.Time, reason string) error {
	change := audit.Change{Action: audit.Revoke, Target: revocation.Token + ":" + id, Until: until.UTC(), Reason: reason}
	return l.Audit().Do(ctx, change, func() error {
		return revocation.NewTable(l.Store, l.Vault).Revoke(ctx, revocation.Target{Kind: revocation.Token, ID: id}, change.Until, reason)
	})
}

// Mender keeps a backup from bringing back a consent that has been withdrawn since.
func (r Records) Mender(ctx context.Context, l *ledgerops.Ledger) database.Mender {
	return func(id string, _ int64, sealed []byte) (mending database.Write, _ error) {
		c := new(Consent)
		if err := r.DB.Unseal("consents", id, sealed, c); err != nil || !c.inForce() {
			return mending, err
		}
		noted, err := withdrawals(l).Get(ctx, withdrawnPrefix+id)
		if err != nil || !noted.Exists() {
			return mending, err
		}
		c.Withdrawn, c.WithdrawnBy = noted.Value.At, "someone, after the backup"
		sealed, err = r.DB.Seal("consents", id, c)
		return database.Write{If: database.SQL(`UPDATE consents SET standing = NULL, sealed = $1 WHERE id = $2`, sealed, id)}, err
	}
}
