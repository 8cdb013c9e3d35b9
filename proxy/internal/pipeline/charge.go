package pipeline

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
	"github.com/qifeng-gateway/qifeng/internal/state/totals"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// namesAmounts reports whether the call has amounts that count towards its caller's total.
func (x *exchange) namesAmounts() bool {
	return len(x.call.Operation.Amounts) > 0 && access.Charged(x.call.Listing.Class)
}

// dailyTotal returns the caller's in the call's currency.
func (x *exchange) dailyTotal() (money.Decimal, *call.Fault) {
	granted, _ := x.config.Partners.Amounts(&x.call.Caller)
	return granted.For(x.call.Operation.Currency)
}

// checkCurrency refuses amounts in one that the caller's grant lacks.
func (x *exchange) checkCurrency() (fault *call.Fault) {
	if x.namesAmounts() {
		_, fault = x.dailyTotal()
	}
	return fault
}

// keepTaskCurrency refuses input to an MCP task in another. The upstream ignores a field that it
// did not ask for, so a caller could otherwise choose which total an amount is charged to.
func (x *exchange) keepTaskCurrency() *call.Fault {
	op := &x.call.Operation
	if op.Name != mcp.UpdateTask || op.Currency == "" {
		return nil
	}
	task := x.named.Tasks[op.Resource]
	kept := task.Bound.Currency
	if kept == "" && x.catalogue != nil {
		kept = x.catalogue.Find(task.Tool).Bind.Currency
	}
	if kept = cmp.Or(kept, x.call.Route.Bind.Currency, op.Currency); kept != op.Currency {
		return call.BadRequest("this task's amounts are in %s, and its input is in %s", kept, op.Currency)
	}
	return nil
}

// answerCharged counts the call's amounts before the upstream hears of them. It comes last, so
// that neither a refusal nor a repeated result is charged.
func (x *exchange) answerCharged() (*relay.Answer, *call.Fault) {
	if fault := x.chargeAmounts(); fault != nil {
		x.unsent()
		return nil, fault
	}
	return x.binding.answer(x)
}

func (x *exchange) chargeAmounts() *call.Fault {
	if !x.namesAmounts() {
		return nil
	}
	c := x.call
	sum, elicited := c.Operation.Sums()
	var err error
	if round := c.Operation.Round; round != nil && round.Continues { // it repeats the arguments of a call that was charged
		if x.prepaid, err = x.rounds.Redeem(x.ctx, c); err != nil {
			return call.LedgerFault(err)
		} else if x.prepaid {
			sum = money.Decimal{}
		}
	}
	if sum = sum.Plus(elicited); sum.IsZero() {
		return nil
	}
	limit, _ := x.dailyTotal() // checkCurrency has passed
	if x.charge, err = x.totals.Charge(x.ctx, c.Caller.Principal, c.Operation.Currency, sum, limit); errors.Is(err, totals.ErrExceeded) {
		return call.Faultf(http.StatusForbidden, "over_daily_total", "this call would take the caller past its grant's daily total in %s", c.Operation.Currency)
	} else if err != nil {
		return call.LedgerFault(err)
	}
	return nil
}

// carryCharge lets the next round of a call that asks for input go on what this one was charged.
func (x *exchange) carryCharge(state string) {
	if x.namesAmounts() {
		_ = x.rounds.Credit(context.WithoutCancel(x.ctx), x.call, state) // or that round is charged, which is safe
	}
}

// unsent settles a call that certainly had no effect.
func (x *exchange) unsent() {
	x.intent.Withdraw()
	x.refund()
}

func (x *exchange) refund() {
	if x.charge.Refund(); x.prepaid {
		x.prepaid = false
		x.carryCharge(x.call.Operation.Round.State)
	}
}
