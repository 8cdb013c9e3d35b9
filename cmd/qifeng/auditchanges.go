package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
)

type auditChangesCommand struct {
	auditFlags
	Since moment `placeholder:"TIME" help:"Only those recorded from a date (UTC), a time with its zone, or a duration ago."`
	JSON  bool   `help:"Print a line of JSON for each."`
}

func (c *auditChangesCommand) Run(ctx context.Context, log *slog.Logger) error {
	source, err := c.source(ctx, log)
	if err != nil {
		return exitError{exitUsage, err}
	}
	report, err := source.Changes(func(r *audit.RecordedChange) error {
		if r.Time.Before(c.Since.at) {
			return nil
		} else if c.JSON {
			return printJSONLine(r)
		}
		return printChange(r)
	})
	if err != nil {
		return exitError{exitUsage, err}
	}
	if source.waiting > 0 {
		fmt.Fprintln(os.Stderr, "changes that wait in the ledger for a gateway to record them:", source.waiting)
	}
	return report.Err()
}

func printChange(r *audit.RecordedChange) error {
	lines := []string{words(cmp.Or(r.At, r.Time).Format(time.RFC3339), string(r.Action), r.Target, "by", cmp.Or(r.By, "-"))}
	detail := func(name, value string) {
		if value != "" {
			lines = append(lines, "  "+name+": "+value)
		}
	}
	detail("only for the app", r.App)
	if detail("reason", r.Reason); !r.Until.IsZero() {
		detail("until", r.Until.Format(time.RFC3339))
	}
	detail("failed", r.Error)
	for _, item := range r.Items {
		detail(item.Name, cmp.Or(item.Before, "(none)")+" → "+cmp.Or(item.After, "(none)"))
	}
	for _, line := range lines {
		if _, err := fmt.Println(printable(line)); err != nil {
			return err
		}
	}
	return nil
}

type auditForgetCommand struct {
	ledgerFlags
	Chain  string `arg:"" help:"The chain's 16 hex digits."`
	Reason string `required:"" placeholder:"TEXT" help:"Why it is cut or gone, for the audit log."`
}

func (c *auditForgetCommand) Run(ctx context.Context, log *slog.Logger) error {
	if len(c.Reason) > revocation.MaxText {
		return usage("a reason may have at most %d bytes", revocation.MaxText)
	}
	return c.use(log, func(_ *config.Gateway, l *ledgerops.Ledger) error {
		return l.Audit().Forget(ctx, strings.ToLower(strings.TrimSpace(c.Chain)), c.Reason)
	})
}
