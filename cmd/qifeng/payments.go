//go:build !partner

package main

import (
	"context"
	"log/slog"
)

type paymentsCommand struct {
	List  paymentsListCommand  `cmd:"" help:"List the payments whose outcome is unknown, or those in other states."`
	Show  paymentsShowCommand  `cmd:"" help:"Print one draft as JSON, with its steps, approvals and proof."`
	Abort paymentsAbortCommand `cmd:"" help:"Ask the core for its word that it will never execute a payment."`
	Enrol paymentsEnrolCommand `cmd:"" help:"Print a code, good for a day, with which an approver adds one passkey."`
}

type paymentsListCommand struct {
	deskFlags
	State []string `default:"PENDING_RECONCILIATION,SUBMITTING" help:"These states, or all (${default})."`
	JSON  bool     `help:"Print a line of JSON for each draft."`
}

func (c *paymentsListCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.admin(log).ListPayments(ctx, c.State, c.JSON)
}

type paymentsShowCommand struct {
	deskFlags
	Draft string `arg:"" help:"The draft's ID."`
}

func (c *paymentsShowCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.admin(log).ShowPayment(ctx, c.Draft)
}

type paymentsAbortCommand struct {
	deskFlags
	Draft  string `arg:"" help:"The draft's ID."`
	Reason string `help:"Why, for the audit log."`
}

func (c *paymentsAbortCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.admin(log).AbortPayment(ctx, c.Draft, c.Reason)
}

type paymentsEnrolCommand struct {
	deskFlags
	Subject string `arg:"" help:"The approver's sub at the identity provider."`
	Replace bool   `help:"Also remove the passkeys that they have, as when one is lost."`
}

func (c *paymentsEnrolCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.admin(log).Enrol(ctx, c.Subject, c.Replace)
}
