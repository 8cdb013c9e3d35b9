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

// A round is an exchange's place in an MCP call that asks for input. The first request is number 0.
type round struct {
	number  int
	settled atomic.Bool
}

// takeRound admits a request that continues a call.
func (x *exchange) takeRound() *call.Fault {
	if asked := x.call.Operation.Round; asked == nil || !asked.Continues {
		return nil
	}
	number, err := x.rounds.Take(x.ctx, x.call)
	switch {
	case errors.Is(err, mcpinput.ErrUnknown):
		return call.Faultf(http.StatusBadRequest, mcp.CodeUnknownState, "%v", err)
	case errors.Is(err, mcpinput.ErrSpent):
		return call.Faultf(http.StatusBadRequest, "too_many_rounds", "%v", err)
	case err != nil:
		return call.LedgerFault(err)
	}
	x.round.number, x.held = number, append(x.held, x.giveRoundBack)
	return nil
}

// settleRound notes what a response asks for, before the caller sees it.
func (x *exchange) settleRound(response []byte) *call.Fault {
	if x.call.Operation.Round == nil {
		return nil
	}
	if !mcp.HasResult(response) {
		x.giveRoundBack()
		return nil
	}
	if state, asks := mcp.AsksForInput(response); asks {
		if err := x.allowNextRound(state); err != nil {
			return call.LedgerFault(err)
		}
		x.carryCharge(state)
	}
	x.round.settled.Store(true)
	return nil
}

// giveRoundBack lets a request that got no result be repeated, at the cost of a round.
func (x *exchange) giveRoundBack() {
	if x.round.number == 0 || x.round.settled.Swap(true) {
		return
	}
	if err := x.allowNextRound(x.call.Operation.Round.State); err != nil {
		x.logger().Warn("a round of input could not be given back", "error", err)
	}
}

func (x *exchange) allowNextRound(state string) error {
	return x.rounds.Issue(context.WithoutCancel(x.ctx), x.call, state, x.round.number+1)
}
