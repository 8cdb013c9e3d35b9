package pipeline

import (
	"errors"
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/auth/limits"
	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// identify finds out for whom the app is calling. A revoked caller uses up no limit.
func (x *exchange) identify() *call.Fault {
	client, err := x.channel.Peer(arrival(x.http))
	if err != nil {
		return peer.Fault(err)
	}
	shown, fault := x.identifier.Identify(x.ctx, x.call, client)
	if fault != nil {
		return fault
	}
	x.shown, x.call.Caller, x.client = shown, shown.Caller, client
	x.scopes = x.identifier.Partners.Scopes(&x.call.Caller)
	return x.revocationFault(x.reauthorizer.Check(&x.call.Caller, x.call.Operation.Tool))
}

// chargeRate counts the call against its app's and its subject's rate.
func (x *exchange) chargeRate() *call.Fault {
	err := x.limiter.Spend(x.ctx, x.scopes)
	x.trail.metered = err == nil
	return limitFault(err)
}

// reserveStream comes before forwarding, for any call that the upstream may answer with a stream.
func (x *exchange) reserveStream() *call.Fault {
	if x.call.Operation.AnswersWhole {
		return nil
	}
	release, err := x.limiter.Stream(x.ctx, x.scopes)
	if err == nil {
		x.held = append(x.held, release)
	}
	return limitFault(err)
}

func limitFault(err error) *call.Fault {
	if exceeded, ok := errors.AsType[*limits.Exceeded](err); ok {
		return call.Faultf(http.StatusTooManyRequests, "over_limit", "%v", exceeded).RetryAfter(exceeded.RetryAfter)
	} else if err != nil {
		return call.LedgerFault(err)
	}
	return nil
}
