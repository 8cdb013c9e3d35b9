package serviceadmin

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/services"
	"github.com/qifeng-gateway/qifeng/services/tokens"
)

// GrantConsent records one in the operator's name, and prints its ID.
func (a Admin) GrantConsent(ctx context.Context, user tokens.User, terms tokens.Terms) error {
	return services.Visit(ctx, a.Config, true, a.Log, func(d *services.Desk) error {
		if d.Config.Services.Tokens == nil {
			return fmt.Errorf("%s has no services.tokens", a.Config)
		} else if err := terms.Check(d.Config.Services.Tokens); err != nil {
			return console.Usage(err)
		}
		consent, err := d.Consents.Give(ctx, user, terms, audit.Operator())
		if err == nil {
			fmt.Println(consent.ID)
		}
		return err
	})
}

// ListConsents prints a user's.
func (a Admin) ListConsents(ctx context.Context, user tokens.User, asJSON bool) error {
	return a.visit(ctx, func(d *services.Desk) error {
		consents, err := d.Consents.Consents(ctx, user)
		if err != nil {
			return err
		} else if asJSON {
			return console.JSONLines(consents)
		}
		table := console.NewTable("CONSENT", "CLIENT", "SCOPES", "ACCOUNTS", "GIVEN", "ENDS", "WITHDRAWN")
		for _, c := range consents {
			table.Row(c.ID, c.Client, strings.Join(c.Scopes, ","), strings.Join(c.Accounts, ","), c.Given.Format(time.RFC3339), c.Ends.Format(time.RFC3339), console.Time(c.Withdrawn))
		}
		return table.Flush()
	})
}

// WithdrawConsent tells the gateways itself, in case no token service is running.
func (a Admin) WithdrawConsent(ctx context.Context, id string) error {
	return a.visit(ctx, func(d *services.Desk) error {
		consent, err := d.Consents.Withdraw(ctx, strings.TrimSpace(id), audit.Operator())
		if err != nil {
			return err
		} else if err := d.Consents.AnnounceWithdrawal(ctx, consent); err != nil {
			return fmt.Errorf("it is withdrawn, but the gateways could not be told yet; the token service keeps trying: %w", err)
		}
		fmt.Println("withdrawn:", consent.ID)
		return nil
	})
}
