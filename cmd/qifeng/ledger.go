package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/ops/ledgeradmin"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
)

type ledgerCommand struct {
	List   ledgerListCommand   `cmd:"" help:"List the tasks."`
	Show   ledgerShowCommand   `cmd:"" help:"Print one task's events."`
	Check  ledgerCheckCommand  `cmd:"" help:"Decrypt everything, name what is damaged, and count by key. Exits 1 on damage."`
	Export ledgerExportCommand `cmd:"" help:"Write all but the nonces to a new file, still encrypted."`
	Import ledgerImportCommand `cmd:"" help:"Add what an export has and the store lacks."`
	Purge  ledgerPurgeCommand  `cmd:"" help:"Remove a departing partner's tasks and idempotency keys."`

	Reconciling reconcilingCommand `cmd:"" help:"List the tasks that lost their authority and could not be cancelled."`
	Reconciled  reconciledCommand  `cmd:"" help:"Take a task off that list, once it has been looked into."`
}

type ledgerFlags struct {
	Config string `short:"c" required:"" placeholder:"FILE" help:"The gateway.yaml."`
}

func (f ledgerFlags) ledger(log *slog.Logger) ledgeradmin.Ledger {
	return ledgeradmin.Ledger{Config: f.Config, Log: log}
}

type ledgerListCommand struct {
	ledgerFlags
	App  appID `placeholder:"ID" help:"Only this app's tasks."`
	JSON bool  `help:"Print a line of JSON for each task."`
}

func (c *ledgerListCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.ledger(log).List(ctx, string(c.App), c.JSON)
}

type ledgerShowCommand struct {
	ledgerFlags
	Task  string `arg:"" help:"The task's ID."`
	Route string `placeholder:"PATH" help:"The task's route, if several have that ID."`
	JSON  bool   `help:"Print a line of JSON for each event."`
}

func (c *ledgerShowCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.ledger(log).Show(ctx, tasklog.Task{Route: c.Route, ID: c.Task}, c.JSON)
}

type ledgerCheckCommand struct{ ledgerFlags }

func (c *ledgerCheckCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.ledger(log).Check(ctx)
}

type ledgerExportCommand struct {
	ledgerFlags
	File        string `arg:"" help:"The file to create."`
	SkipDamaged bool   `help:"Leave out what is damaged, and write the rest. It then still exits 1."`
}

func (c *ledgerExportCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.ledger(log).Export(ctx, c.File, c.SkipDamaged)
}

type ledgerImportCommand struct {
	ledgerFlags
	File string `arg:"" help:"An export."`
}

func (c *ledgerImportCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.ledger(log).Import(ctx, c.File)
}

type ledgerPurgeCommand struct {
	ledgerFlags
	App    appID `required:"" placeholder:"ID" help:"The app, which need not be in the config."`
	DryRun bool  `help:"Only count."`
}

func (c *ledgerPurgeCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.ledger(log).Purge(ctx, string(c.App), c.DryRun)
}

type reconcilingCommand struct {
	ledgerFlags
	JSON bool `help:"Print a line of JSON for each task."`
}

func (c *reconcilingCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.ledger(log).Reconciling(ctx, c.JSON)
}

type reconciledCommand struct {
	ledgerFlags
	Route string `arg:"" help:"The task's route."`
	Task  string `arg:"" help:"The task's ID."`
}

func (c *reconciledCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.ledger(log).Reconciled(ctx, tasklog.Task{Route: c.Route, ID: c.Task})
}

type revokeCommand struct {
	ledgerFlags
	App     appID   `placeholder:"ID" help:"An app. With another of these, only that app's use of it."`
	Key     *string `xor:"target" placeholder:"ID" help:"A partner's signing, encryption or API key, by its key ID."`
	Subject *string `xor:"target" placeholder:"NAME" help:"A user or an actor, or service:NAME."`
	Token   *string `xor:"target" placeholder:"ID" help:"An access token, by its jti, or by the digest that docs/operators/tokens.md describes."`
	Tool    *string `xor:"target" placeholder:"NAME" help:"An MCP tool."`

	For    time.Duration `xor:"how" placeholder:"DURATION" help:"Lift it after this long, such as 24h."`
	Reason string        `placeholder:"TEXT" help:"A note for the list and the audit log. Partners do not see it."`
	Lift   bool          `xor:"how" help:"End a revocation. Tasks that were cancelled stay so."`
	List   bool          `xor:"how,target" help:"Print the revocations in force."`
	JSON   bool          `help:"With --list, print a line of JSON for each."`
}

func (c *revokeCommand) target() revocation.Target {
	for kind, id := range map[string]*string{revocation.Key: c.Key, revocation.Subject: c.Subject, revocation.Token: c.Token, revocation.Tool: c.Tool} {
		if id != nil && kind == revocation.Key {
			return revocation.Target{Kind: kind, ID: strings.ToLower(strings.TrimSpace(*id)), App: string(c.App)}
		} else if id != nil {
			return revocation.Target{Kind: kind, ID: *id, App: string(c.App)}
		}
	}
	return revocation.Target{Kind: revocation.App, ID: string(c.App)}
}

func (c *revokeCommand) Validate() error {
	switch target := c.target(); {
	case target.ID == "" && !c.List:
		return errors.New("name an --app, --key, --subject, --token or --tool, or ask for the --list")
	case len(target.ID) > revocation.MaxText || len(c.Reason) > revocation.MaxText:
		return fmt.Errorf("a name or a reason may have at most %d bytes", revocation.MaxText)
	case target.Kind == revocation.Token && strings.HasPrefix(target.ID, "eyJ") && strings.Count(target.ID, ".") == 2:
		return errors.New("--token takes a token's jti or digest, and not the token")
	case c.For < 0:
		return errors.New("--for must be a time to come")
	}
	return nil
}

func (c *revokeCommand) Run(ctx context.Context, log *slog.Logger) error {
	if c.List {
		return c.ledger(log).Revocations(ctx, string(c.App), c.JSON)
	} else if c.Lift {
		return c.ledger(log).Lift(ctx, c.target(), c.Reason)
	}
	return c.ledger(log).Revoke(ctx, c.target(), c.For, c.Reason)
}
