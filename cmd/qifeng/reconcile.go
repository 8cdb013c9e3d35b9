package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
)

type reconcilingCommand struct {
	ledgerFlags
	JSON bool `help:"Print a line of JSON for each task."`
}

func (c *reconcilingCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.use(log, func(_ *config.Gateway, l *ledgerops.Ledger) error {
		if c.JSON {
			return l.Reconciling(ctx, func(task ledgerops.Unsettled) error { return printJSONLine(task) })
		}
		table := newTable("ROUTE", "TASK", "APP", "TENANT", "SUBJECT", "TOOL")
		return errors.Join(l.Reconciling(ctx, func(task ledgerops.Unsettled) error {
			table.row(task.Route, task.ID, task.App, cmp.Or(task.Tenant, "-"), task.Subject, cmp.Or(task.Tool, "-"))
			return nil
		}), table.Flush())
	})
}

type reconciledCommand struct {
	ledgerFlags
	Route string `arg:"" help:"The task's route."`
	Task  string `arg:"" help:"The task's ID."`
}

func (c *reconciledCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.use(log, func(cfg *config.Gateway, l *ledgerops.Ledger) error {
		return l.Audit().Do(ctx, audit.Change{Action: audit.Reconcile, Target: "task:" + c.Task}, func() error {
			return l.Reconciled(ctx, tasklog.Task{Route: c.Route, ID: c.Task}, cfg.Ledger.OwnerRetention.Duration)
		})
	})
}
