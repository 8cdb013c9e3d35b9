// Package serviceadmin is the commands on the services' database: its tasks, consents, payments and backups.
package serviceadmin

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/qifeng-gateway/qifeng/internal/files/durable"
	"github.com/qifeng-gateway/qifeng/services"
)

// An Admin works on the database of the gateway.yaml at Config.
type Admin struct {
	Config string
	Log    *slog.Logger
}

func (a Admin) visit(ctx context.Context, work func(*services.Desk) error) error {
	return services.Visit(ctx, a.Config, false, a.Log, work)
}

// Backup writes a new file.
func (a Admin) Backup(ctx context.Context, file string) error {
	return a.visit(ctx, func(d *services.Desk) error {
		var rows int
		err := durable.Create(file, 0o600, func(w io.Writer) (err error) {
			rows, err = d.Backup(ctx, w)
			return err
		})
		if err == nil {
			fmt.Printf("wrote %d rows to %s\n", rows, file)
		}
		return err
	})
}

// Restore fills an empty database.
func (a Admin) Restore(ctx context.Context, file string) error {
	backup, err := os.Open(file)
	if err != nil {
		return err
	}
	defer func() { _ = backup.Close() }() // it was only read
	return services.Visit(ctx, a.Config, true, a.Log, func(d *services.Desk) error {
		rows, err := d.Restore(ctx, filepath.Base(file), backup)
		if err != nil {
			return fmt.Errorf("nothing was restored from %s: %w", file, err)
		}
		if registry, err := d.Assets(a.Log); err == nil {
			defer registry.Close()
			if err := registry.NoteRestore(ctx); err != nil {
				return fmt.Errorf("it is restored, but the ledger has no note of that, so a revocation could miss open sessions; restore it again, into an empty database: %w", err)
			} else if err := registry.CatchUp(ctx); err != nil {
				return fmt.Errorf("it is restored, but assets that were revoked since are not so again until the registry runs: %w", err)
			}
		}
		fmt.Printf("restored %d rows; tasks that had not ended are in the manual queue, and payments that had not are being reconciled\n", rows)
		return nil
	})
}

// Reseal frees the database of older ledger keys.
func (a Admin) Reseal(ctx context.Context) error {
	return a.visit(ctx, func(d *services.Desk) error {
		opened, resealed, err := d.Reseal(ctx)
		if err == nil {
			fmt.Printf("%d values are whole, of which %d were under an older key and are now under the first\n", opened, resealed)
		}
		return err
	})
}
