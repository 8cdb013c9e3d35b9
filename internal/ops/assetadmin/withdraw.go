package assetadmin

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/services/assets"
)

// Rollback puts an earlier version in production.
func (a Admin) Rollback(ctx context.Context, typed, reason string) error {
	return a.visit(ctx, func(d desk) error {
		person, err := d.person()
		if err != nil {
			return err
		}
		v, err := d.Resolve(ctx, typed)
		if err != nil {
			return err
		}
		return d.audited("asset:"+v.ID, "rollback by "+cmp.Or(person, "developer")+": "+reason, []asset.Version{v}, func() error {
			if v, err = d.Registry.Rollback(ctx, v, person); err == nil {
				fmt.Println(v, "is in production")
			}
			return err
		})
	})
}

// Deactivate keeps an asset from new sessions, or with deprecate, only from their searches.
func (a Admin) Deactivate(ctx context.Context, typed, reason string, deprecate bool) error {
	status := assets.Inactive
	if deprecate {
		status = assets.Deprecated
	}
	return a.onRecord(ctx, typed, func(d desk, record *assets.Record) error {
		if err := d.audited("asset:"+record.ID, string(status)+": "+reason, []asset.Version{record.Version}, func() error { return d.Registry.Deactivate(ctx, record.ID, status) }); err != nil {
			return err
		}
		row, err := d.Row(ctx, record.ID)
		if fmt.Println(record.ID, "is", status, "for new sessions"); row.Referrers != nil {
			fmt.Println("these still refer to it:", strings.Join(row.Referrers, ", "))
		}
		return err
	})
}

// Revoke takes a version back, and lists everyone who ever got it.
func (a Admin) Revoke(ctx context.Context, typed, reason string) error {
	return a.onRecord(ctx, typed, func(d desk, record *assets.Record) error {
		if err := d.audited("asset:"+record.ID, "revoke: "+reason, []asset.Version{record.Version}, func() error { return d.Registry.Revoke(ctx, record.Version) }); err != nil {
			return err
		} else if !a.JSON {
			fmt.Println("revoked:", record.Version)
		}
		return d.recipients(record.Version)
	})
}

// Clear records that a session has been reviewed.
func (a Admin) Clear(ctx context.Context, session, reason string) error {
	session = strings.ToUpper(strings.TrimSpace(session))
	return a.visit(ctx, func(d desk) error {
		return d.audited("session:"+session, "clear: "+reason, nil, func() error {
			released, err := d.Registry.Clear(ctx, session)
			if err == nil && released {
				fmt.Println("cleared, and its caller may again call without naming a session")
			} else if err == nil {
				fmt.Println("cleared")
			}
			return err
		})
	})
}
