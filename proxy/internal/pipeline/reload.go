package pipeline

import (
	"context"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/retry"
)

// cataloguePatience is how long the old snapshot serves on while the new one compares its tools.
const cataloguePatience = time.Minute

// reloadOutcome is that of the latest attempt.
type reloadOutcome struct {
	at  time.Time
	err error
}

// keepReloading runs until ctx ends. The snapshots' loops outlast it, as calls that are finishing do.
func (g *Gateway) keepReloading(ctx context.Context, parts Parts) {
	for retry.Await(ctx, parts.Reloads) {
		g.lastReload.Store(&reloadOutcome{err: g.reload(ctx, parts), at: time.Now()})
	}
}

func (g *Gateway) reload(ctx context.Context, parts Parts) error {
	running := g.current.Load().config
	cfg, err := g.trustingKeys(parts.Reload, running)
	if parts.Reloaded != nil {
		parts.Reloaded(err == nil)
	}
	if err != nil {
		g.inventory.Refused(running, err)
		g.log.Error("the config was not reloaded, and the old one stays in force", "version", running.Version, "error", err)
		return err
	}
	cfg.UseLedgerKeys()
	g.inventory.Reloaded(cfg)
	s := g.newSnapshot(context.WithoutCancel(ctx), cfg)
	ctx, cancel := context.WithTimeout(ctx, cataloguePatience)
	defer cancel()
	for _, r := range s.routes {
		if r.catalogue != nil {
			_, _ = r.catalogue.Current(ctx) // one that cannot compare says so, and refuses
		}
	}
	s.publish()
	g.log.Info("the config was reloaded", "version", cfg.Version, "apps", len(cfg.Apps), "routes", len(cfg.Routes))
	return nil
}
