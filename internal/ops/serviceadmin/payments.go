package serviceadmin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/services"
	"github.com/qifeng-gateway/qifeng/services/payments"
)

// ListPayments prints the drafts in some states.
func (a Admin) ListPayments(ctx context.Context, named []string, asJSON bool) error {
	var states []payments.State
	for _, name := range named {
		if state := payments.State(strings.ToUpper(strings.TrimSpace(name))); state == "ALL" {
			states = append(states, payments.States...)
		} else if states = append(states, state); !slices.Contains(payments.States, state) {
			return console.Usagef("--state must be all, or some of %v", payments.States)
		}
	}
	return a.visit(ctx, func(d *services.Desk) error {
		return console.List(asJSON, []any{"DRAFT", "COMPANY", "AMOUNT", "STATE", "SINCE", "PROBLEM"}, func(p *payments.Draft) []any {
			return []any{p.Intent.DraftID, p.Intent.Company, p.Intent.Amount + " " + p.Intent.Currency, p.State, p.Since().Format(time.RFC3339), p.Problem}
		}, func(visit func(*payments.Draft) error) error {
			for _, state := range states {
				if err := d.Payments.List(ctx, state, visit); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func draftID(typed string) string {
	return "draft-" + strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(typed)), "DRAFT-")
}

// ShowPayment prints one, with its approvals, its proof and the core's statement.
func (a Admin) ShowPayment(ctx context.Context, id string) error {
	return a.visit(ctx, func(d *services.Desk) error {
		draft, err := d.Payments.Draft(ctx, draftID(id))
		if err != nil {
			return err
		}
		return console.JSONLine(struct {
			*payments.Draft
			Key string `json:"idempotency_key"`
		}{draft, draft.Key()})
	})
}

// AbortPayment only asks: the core's answer decides.
func (a Admin) AbortPayment(ctx context.Context, id, reason string) error {
	return a.visit(ctx, func(d *services.Desk) error {
		err := d.Payments.AskToAbort(ctx, draftID(id), audit.Operator(), reason)
		if err == nil {
			fmt.Println("the core will be asked never to execute it; it ends as TX_ABORTED, unless the core has executed it already")
		}
		return err
	})
}

// Enrol prints a code with which an approver can add a passkey.
func (a Admin) Enrol(ctx context.Context, subject string, replace bool) error {
	return services.Visit(ctx, a.Config, true, a.Log, func(d *services.Desk) error {
		if settings := d.Config.Services.Payments; settings == nil || !settings.Knows(subject) {
			return fmt.Errorf("%q approves for none of the companies in %s", subject, a.Config)
		}
		reason := "gave an enrolment code"
		if replace {
			reason += ", and removed all passkeys"
		}
		return d.Audited(ctx, audit.Change{Action: audit.Enrol, Target: "approver:" + subject, Reason: reason}, func() error {
			code, err := d.Payments.Enrol(ctx, subject, replace)
			if err == nil {
				fmt.Println(code)
			}
			return err
		})
	})
}
