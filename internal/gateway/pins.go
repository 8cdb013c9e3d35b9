package gateway

import (
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/catalogue"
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
