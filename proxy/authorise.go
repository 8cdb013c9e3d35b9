package proxy

import (
	"errors"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/mcp"
	"github.com/qifeng-gateway/qifeng/internal/owners"
)

// authorise decides whether the call may go on, and whom to encrypt for.
func (x *exchange) authorise() *call.Fault {
	c := x.call
	if c.Route.Encrypt {
		if x.recipient = c.App.EncryptionKey(time.Now()); x.recipient == nil {
			return call.Faultf(http.StatusForbidden, "no_encryption_key", "this route encrypts, and the app has no valid encryption key")
		}
	}
	for _, id := range c.Operation.Tasks {
		if fault := x.checkTask(id); fault != nil {
			return fault
		}
	}
	if c.Operation.Context == "" {
		return nil
	}
	name := owners.Context(c.Route.Path, c.Operation.Context)
	if c.Route.KnownContextsOnly {
		return x.ownerFault(x.owners.Check(x.ctx, name, c.Caller))
	}
	return x.ownerFault(x.owners.Claim(x.ctx, name, owners.Entry{Owner: c.Caller})) // A2A lets a client make one up
}

func (x *exchange) checkTask(id string) *call.Fault {
	if !call.ValidID(id) {
		return x.ownerFault(owners.ErrNotOwner)
	}
	return x.ownerFault(x.owners.Check(x.ctx, owners.Task(x.call.Route.Path, id), x.call.Caller))
}

func (x *exchange) ownerFault(err error) *call.Fault {
	_, isMCP := x.call.Route.Protocol.(mcp.Protocol)
	switch {
	case err == nil:
		return nil
	case !errors.Is(err, owners.ErrNotOwner):
		return call.LedgerFault(err)
	case isMCP: // whose clients take a 404 for a lost session
		return call.UnknownTask(http.StatusBadRequest)
	}
	return call.UnknownTask(http.StatusNotFound)
}
