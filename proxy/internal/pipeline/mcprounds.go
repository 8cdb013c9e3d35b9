package pipeline

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/proxy/internal/mcpinput"
)

// A round is a request's place in an MCP call that asks for input. The first request is number 0.
type round struct {
	number  int
	settled atomic.Bool
}

func (a *attempt) asRound() *mcpinput.Call {
	if a.input == nil {
		a.input = mcpinput.Of(a.call)
	}
	return a.input
}

// takeRound admits a request that continues a call.
func (a *mcpCall) takeRound() *call.Fault {
	if asked := a.call.Operation.Round; asked == nil || !asked.Continues {
		return nil
	}
	number, err := a.rounds.Take(a.ctx, a.asRound())
	switch {
	case errors.Is(err, mcpinput.ErrUnknown):
		return call.Faultf(http.StatusBadRequest, mcp.CodeUnknownState, "%v", err)
	case errors.Is(err, mcpinput.ErrSpent):
		return call.Faultf(http.StatusBadRequest, "too_many_rounds", "%v", err)
	case err != nil:
		return call.LedgerFault(err)
	}
	a.round.number = number
	a.hold(a.giveRoundBack)
	return nil
}

// settleRound notes what a response asks for, before the caller sees it.
func (a *mcpCall) settleRound(response []byte) *call.Fault {
	if a.call.Operation.Round == nil {
		return nil
	}
	if !mcp.HasResult(response) {
		a.giveRoundBack()
		return nil
	}
	if state, asks := mcp.AsksForInput(response); asks {
		if err := a.allowNextRound(state); err != nil {
			return call.LedgerFault(err)
		}
		a.carryCharge(state)
	}
	a.round.settled.Store(true)
	return nil
}

// giveRoundBack lets a request that got no result be repeated, at the cost of a round.
func (a *mcpCall) giveRoundBack() {
	if a.round.number == 0 || a.round.settled.Swap(true) {
		return
	}
	if err := a.allowNextRound(a.call.Operation.Round.State); err != nil {
		a.logger().Warn("a round of input could not be given back", "error", err)
	}
}

func (a *mcpCall) allowNextRound(state string) error {
	return a.rounds.Issue(context.WithoutCancel(a.ctx), a.asRound(), state, a.round.number+1)
}
