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
	"github.com/qifeng-gateway/qifeng/internal/revocation"
	"github.com/qifeng-gateway/qifeng/internal/upkeep"
)

type revokeCommand struct {
	ledgerFlags
	App     appID   `placeholder:"ID" help:"An app. With another of these, only that app's use of it."`
	Key     *string `xor:"target" placeholder:"ID" help:"A partner's signing or encryption key, by its key ID."`
	Subject *string `xor:"target" placeholder:"NAME" help:"A user or an actor, or service:NAME."`
	Token   *string `xor:"target" placeholder:"ID" help:"An access token, by its jti, or by the digest that docs/tokens.md describes."`
	Tool    *string `xor:"target" placeholder:"NAME" help:"An MCP tool."`

	For    time.Duration `xor:"how" placeholder:"DURATION" help:"Lift it after this long, such as 24h."`
	Reason string        `placeholder:"TEXT" help:"A note for the list. Partners do not see it."`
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
	return c.use(log, func(cfg *config.Gateway, l *upkeep.Ledger) error {
		table, target := revocation.NewTable(l.Store, l.Vault), c.target()
		switch {
		case c.List:
			return c.print(ctx, table)
		case c.Lift:
			if err := table.Lift(ctx, target); err != nil {
				return err
			}
			fmt.Println("lifted:", target)
			return nil
		}
		if err := checkRegistered(cfg, target); err != nil {
			return err
		}
		var until time.Time
		if c.For > 0 {
			until = time.Now().Add(c.For).UTC()
		}
		if err := table.Revoke(ctx, target, until, c.Reason); err != nil {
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
	entries := slices.DeleteFunc(list.Entries(), func(e revocation.Entry) bool {
		return !e.InForce() || c.App != "" && e.App != string(c.App) && e.Target != c.target()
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
