// Package assetadmin is the bank's commands on the asset registry.
package assetadmin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/services"
	"github.com/qifeng-gateway/qifeng/services/assets"
	"github.com/qifeng-gateway/qifeng/services/assets/pack"
)

// An Admin works on the registry of the gateway.yaml at Config.
type Admin struct {
	Config string
	// Key is the file of the person's own. In development, As may name them in its place.
	Key, As string
	JSON    bool
	Log     *slog.Logger
}

// A desk is the registry, during one command.
type desk struct {
	Admin
	*assets.Registry
	services *services.Desk
	ctx      context.Context
}

func (a Admin) visit(ctx context.Context, work func(desk) error) error {
	return services.Visit(ctx, a.Config, true, a.Log, func(d *services.Desk) error {
		registry, err := d.Assets(a.Log)
		if err != nil {
			return err
		}
		defer registry.Close()
		err = work(desk{a, registry, d, ctx})
		if findings, refused := errors.AsType[pack.Findings](err); refused {
			return errors.Join(a.print(findings), err)
		}
		return err
	})
}

// person is who gives the command. Only in development may that be nobody.
func (d desk) person() (string, error) {
	cfg := d.services.Config
	if d.Key == "" && cfg.Dev {
		return d.As, nil
	} else if d.Key == "" {
		return "", console.Usagef("outside development, --key must be the private key of one of the directory's people")
	}
	private, err := keyfile.Any(d.Key, "")
	if err != nil {
		return "", console.Usagef("--key: %w", err)
	} else if name := cfg.Services.Assets.People[private.Public.ID()]; name != "" && private.Private != nil {
		return name, nil
	}
	return "", fmt.Errorf("%s is not the private key of any of the directory's people", d.Key)
}

// audited acts only once that is noted for the audit log, and notes a refusal too.
func (d desk) audited(target, reason string, versions []asset.Version, act func() error) error {
	change := audit.Change{Action: audit.Asset, Target: target, Reason: reason}
	for _, v := range versions {
		change.Items = append(change.Items, audit.Item{Name: strings.TrimSuffix(v.String(), "@0"), After: v.Digest})
	}
	return d.services.Audited(d.ctx, change, act)
}

// onAsset is visit, for the asset that was typed.
func (a Admin) onAsset(ctx context.Context, typed string, work func(desk, asset.Version) error) error {
	return a.visit(ctx, func(d desk) error {
		v, err := d.Resolve(ctx, typed)
		if err != nil {
			return err
		}
		return work(d, v)
	})
}

// onRecord is onAsset, for one of its versions.
func (a Admin) onRecord(ctx context.Context, typed string, work func(desk, *assets.Record) error) error {
	return a.onAsset(ctx, typed, func(d desk, v asset.Version) error {
		record, err := d.Record(ctx, v)
		if err != nil {
			return err
		}
		return work(d, record)
	})
}

func (a Admin) print(findings pack.Findings) error {
	if a.JSON {
		return console.JSONLines(findings)
	}
	for _, f := range findings {
		fmt.Println(console.Printable(f.String()))
	}
	return nil
}

// Check holds a folder to what the first three gates can tell without a config.
func (a Admin) Check(folder string) error {
	found, findings, err := pack.Read(folder, "unnamed")
	if err != nil {
		return err
	}
	findings = append(findings, pack.World{}.Judge(found)...)
	if err := cmp.Or(a.print(findings), findings.Err()); err != nil || a.JSON {
		return err
	}
	fmt.Printf("%d assets pass\n", len(found))
	return nil
}
