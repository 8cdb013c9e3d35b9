package pipeline

import (
	"context"
	"errors"
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/money"
	"github.com/qifeng-gateway/qifeng/internal/state/totals"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// namesAmounts reports whether a call has amounts that count towards its caller's total.
func namesAmounts(c *call.Call) bool {
	return len(c.Operation.Amounts) > 0 && access.Charged(c.Listing.Class)
}

// dailyTotal returns the caller's in the call's currency, or refuses one that its grant lacks.
func (s *snapshot) dailyTotal(c *call.Call) (money.Decimal, *call.Fault) {
	granted, _ := s.config.Partners.Amounts(&c.Caller)
	return granted.For(c.Operation.Currency)
}

// answerCharged counts the call's amounts before the upstream hears of them. It comes last, so
// that neither a refusal nor a repeated result is charged.
func (a *attempt) answerCharged() (*relay.Answer, *call.Fault) {
	if fault := a.chargeAmounts(); fault != nil {
		a.unsent()
		return nil, fault
	}
	return a.carrier.answer()
}

func (a *attempt) chargeAmounts() *call.Fault {
	if !namesAmounts(a.call) || a.intent.Prepaid() {
		return nil
	}
	c := a.call
	sum, elicited := c.Operation.Sums()
	var err error
	if round := c.Operation.Round; round != nil && round.Continues { // it repeats the arguments of a call that was charged
		if a.prepaid, err = a.rounds.Redeem(a.ctx, a.asRound()); err != nil {
			return call.LedgerFault(err)
		} else if a.prepaid {
			sum = money.Decimal{}
		}
	}
	if sum = sum.Plus(elicited); sum.IsZero() {
		return nil
	}
	limit, _ := a.dailyTotal(c) // classifyTasks has passed
	if a.charge, err = a.totals.Charge(a.ctx, c.Caller.Principal, c.Operation.Currency, sum, limit); errors.Is(err, totals.ErrExceeded) {
		return call.Faultf(http.StatusForbidden, "over_daily_total", "this call would take the caller past its grant's daily total in %s", c.Operation.Currency)
	} else if err != nil {
		return call.LedgerFault(err)
	}
	a.intent.NoteCharge()
	return nil
}

// carryCharge lets the next round of a call that asks for input go on what this one was charged.
func (a *attempt) carryCharge(state string) {
	if namesAmounts(a.call) {
		_ = a.rounds.Credit(context.WithoutCancel(a.ctx), a.asRound(), state) // or that round is charged, which is safe
	}
}

// unsent settles a call that certainly had no effect.
func (a *attempt) unsent() {
	a.intent.Withdraw()
	a.refund()
}

func (a *attempt) refund() {
	if a.charge.Refund(); a.prepaid {
		a.prepaid = false
		a.carryCharge(a.call.Operation.Round.State)
	}
}
