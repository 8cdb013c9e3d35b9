// Package mcpinput counts how often an MCP call has been repeated with input.
//
// Each input_required result leaves a ticket in the ledger, which the next round
// uses up. The count never travels, so there is nothing for a client to forge.
package mcpinput

import (
	"context"
	"errors"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

// Why a call may not be continued.
var (
	ErrUnknown = errors.New("this requestState was not given to this caller for this call, or it is used or expired")
	ErrSpent   = errors.New("this call has had all its rounds of input")
)

// maxTickets bounds a record. The oldest make way.
const maxTickets = 1000

// tickets are round numbers, the latest last. Equal calls that got the same state share a record.
type tickets = []int

// A Table is shared by all the gateways of a ledger.
type Table struct{ Rows vault.Table[tickets] }

// Issue lets the caller repeat a call with that state, as that round.
func (t Table) Issue(ctx context.Context, c *Call, state string, round int) error {
	return t.issue(ctx, c, "round "+c.digest(state), round)
}

// Credit notes that the amounts of a call which asks for input have been charged.
func (t Table) Credit(ctx context.Context, c *Call, state string) error {
	return t.issue(ctx, c, "credit "+c.digest(state), 0)
}

// Redeem uses up the credit of a call that continues, and reports whether it had one.
func (t Table) Redeem(ctx context.Context, c *Call) (bool, error) {
	err := t.change(ctx, c, "credit "+c.digest(c.state), func(open tickets) (tickets, error) {
		if len(open) == 0 {
			return nil, ErrUnknown
		}
		return open[1:], nil
	})
	if errors.Is(err, ErrUnknown) {
		return false, nil
	}
	return err == nil, err
}

func (t Table) issue(ctx context.Context, c *Call, name string, ticket int) error {
	return t.change(ctx, c, name, func(open tickets) (tickets, error) {
		return append(open[max(0, len(open)+1-maxTickets):], ticket), nil
	})
}

// Take uses up the ticket of a call that continues, and returns its round.
// Input that comes unasked, and without state, is a first round.
func (t Table) Take(ctx context.Context, c *Call) (round int, err error) {
	state := c.state
	err = t.change(ctx, c, "round "+c.digest(state), func(open tickets) (tickets, error) {
		if len(open) == 0 {
			return nil, ErrUnknown
		}
		if round = open[len(open)-1]; round > c.rules().MaxRounds {
			return nil, ErrSpent
		}
		return open[:len(open)-1], nil
	})
	if errors.Is(err, ErrUnknown) && state == "" {
		return 1, nil
	}
	return round, err
}

func (t Table) change(ctx context.Context, c *Call, name string, edit func(tickets) (tickets, error)) error {
	_, err := t.Rows.Update(ctx, name, func(old vault.Row[tickets]) (vault.Row[tickets], error) {
		open, err := edit(old.Value)
		// An empty record stays: were it deleted, two takers could each think that they had done so.
		return t.Rows.Seal(name, open, time.Now().Add(c.rules().InputTimeout)), err
	})
	return err
}
