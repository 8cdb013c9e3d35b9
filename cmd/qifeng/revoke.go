package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/ledger"
)

type revokeCommand struct {
	ledgerFlags
	App     appID   `placeholder:"ID" help:"An app. With another of these, only that app's use of it."`
	Key     *string `xor:"target" placeholder:"ID" help:"A partner's signing or encryption key, by its key ID."`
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
	return c.use(log, func(cfg *config.Gateway, l *ledgerops.Ledger) error {
		table, target := revocation.NewTable(l.Store, l.Vault), c.target()
		change := audit.Change{Action: audit.Revoke, Target: target.Kind + ":" + target.ID, App: target.App, Reason: c.Reason}
		switch {
		case c.List:
			return c.print(ctx, table)
		case c.Lift:
			change.Action = audit.Lift
			if err := l.Audit().Do(ctx, change, func() error { return table.Lift(ctx, target) }); err != nil {
				return err
			}
			fmt.Println("lifted:", target)
			return nil
		}
		if err := checkRegistered(cfg, target); err != nil {
			return err
		}
		if c.For > 0 {
			change.Until = time.Now().Add(c.For).UTC()
		}
		if err := l.Audit().Do(ctx, change, func() error { return table.Revoke(ctx, target, change.Until, c.Reason) }); err != nil {
			return err
		}
		fmt.Println("revoked:", target)
		return nil
	})
}

// checkRegistered catches a slip that would leave the operator sure of a revocation that matches nothing.
func checkRegistered(cfg *config.Gateway, target revocation.Target) error {
	app := target.App
	if target.Kind == revocation.App {
		app = target.ID
	}
	if app != "" && cfg.Apps[app] == nil {
		return fmt.Errorf("nothing was revoked: the config has no app %q", app)
	}
	if target.Kind != revocation.Key {
		return nil
	}
	var known []string
	for id, a := range cfg.Apps {
		for _, k := range slices.Concat(a.SigningKeys, a.EncryptionKeys) {
			if app == "" || app == id {
				known = append(known, k.Key.ID().String())
			}
		}
	}
	if !slices.Contains(known, target.ID) {
		return fmt.Errorf("nothing was revoked: %q is not among the partners' key IDs, %s", target.ID, strings.Join(slices.Sorted(slices.Values(known)), ", "))
	}
	return nil
}

func (c *revokeCommand) print(ctx context.Context, table revocation.Table) error {
	list, err := table.Read(ctx)
	if err != nil {
		return err
	}
	entries := slices.DeleteFunc(list.InForce(), func(e revocation.Entry) bool {
		return c.App != "" && e.App != string(c.App) && e.Target != c.target()
	})
	if !c.JSON {
		return printRevocations(entries)
	}
	for _, e := range entries {
		e.Swept = false // the gateways' own bookkeeping
		if err := printJSONLine(e); err != nil {
			return err
		}
	}
	return nil
}

// revocationsTrial warns of what is revoked, which would otherwise look like a fault of the partner's.
func revocationsTrial(cfg *config.Gateway, log *slog.Logger) trial {
	const most = 20
	return trial{name: "revocations", try: func(ctx context.Context) (string, error) {
		var list revocation.List
		err := peekAtLedger(cfg, log, func(records ledger.Records) (err error) {
			list, err = revocation.NewTable(records, cfg.Ledger.Vault).Read(ctx)
			return err
		})
		if err != nil && !errors.Is(err, errNoStore) {
			return "", warnf("they cannot be read: %w", err) // the ledger's own trial gives the verdict
		}
		entries := list.InForce()
		if len(entries) == 0 {
			return "nothing is revoked", nil
		}
		text := fmt.Sprintf(`%d in force; "qifeng revoke --list" says more`, len(entries))
		for _, e := range entries[max(0, len(entries)-most):] {
			text += fmt.Sprintf("\n%s, since %s", e.Target, e.At.Format(time.RFC3339))
		}
		return "", warnf("%s", text)
	}}
}
