package pipeline

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/content/cards"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

var faultPinnedAnew = call.Faultf(http.StatusServiceUnavailable, call.CodeUnavailable, "the tool was pinned anew while the call was checked").RetryAfter(time.Second)

// keeper returns nil on a route without a catalogue.
func (x *exchange) keeper() *catalogue.Keeper { return x.catalogues[x.call.Route.Path] }

func (x *exchange) viewCatalogue(about ...catalogue.Kind) *call.Fault {
	view, err := x.keeper().Current(x.ctx, about...)
	if err != nil {
		return call.Unavailable("the catalogue", err)
	}
	x.catalogue = view
	return nil
}

// confirmPins is the last word before a call is forwarded, since the policy, the audit log and the ledger all took time.
func (x *exchange) confirmPins() *call.Fault {
	if x.catalogue == nil {
		return nil
	}
	op := &x.call.Operation
	now, err := x.keeper().Current(x.upstreamCtx, catalogue.KindsUsedBy(op)...)
	switch {
	case err != nil:
		return call.Unavailable("the catalogue", err)
	case now == x.catalogue, op.Cancels:
		return nil
	}
	for _, tool := range x.tools {
		if fault := now.Check(tool, &x.call.Caller); fault != nil {
			return fault
		}
	}
	if pin := now.Find(op.Tool).Pin; pin != nil && pin.SM3 != x.call.Listing.Definition {
		return faultPinnedAnew
	}
	return now.CheckOthers(op)
}

// confirmCards keeps a message from an agent that is not the one that the bank approved.
func (x *exchange) confirmCards() *call.Fault {
	watch := x.cards[x.call.Route.Path]
	if watch == nil {
		return nil
	}
	switch err := watch.Check(x.upstreamCtx, x.call.Caller.Tenant); {
	case errors.Is(err, cards.ErrChanged):
		fault := call.Faultf(http.StatusBadGateway, "card_changed", "the agent's card has changed, so the message was not sent; its tasks can still be read and cancelled")
		fault.Alert, fault.Cause = true, err
		return fault
	case err != nil:
		return call.Unavailable("the check of the agent's card", err)
	}
	return nil
}

// watchCards starts a Watch for each route with pinned cards.
func (e *snapshot) watchCards(ctx context.Context, loops *sync.WaitGroup) {
	var tenants []string
	for _, partner := range e.config.Partners {
		tenants = append(tenants, partner.Tenants...)
	}
	e.cards = map[string]*cards.Watch{}
	for path, client := range e.upstreams {
		if watch := cards.NewWatch(client, tenants, e.log); watch != nil {
			e.cards[path] = watch
			loops.Go(func() { watch.Run(ctx) })
		}
	}
}
