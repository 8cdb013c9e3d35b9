package pipeline

import (
	"errors"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
)

// lookUp finds the tasks and the context that a call names. No policy can open another's task, except to cancel a colleague's.
func lookUp(s *session, listed classified) (classified, *call.Fault) {
	c := listed.call
	if len(c.Operation.Tasks) > 0 {
		listed.named.Tasks = map[string]owners.Entry{}
	}
	var load access.Load
	for _, id := range c.Operation.Tasks {
		if _, repeated := listed.named.Tasks[id]; repeated {
			continue
		}
		task, err := lookUpTask(s, c.Route, id)
		colleagues := c.Caller.Tenant != "" && task.Owner.Tenant == c.Caller.Tenant
		if err == nil && task.Owner != c.Caller.Principal && (!c.Operation.Cancels || !colleagues) {
			err = owners.ErrNotOwner
		}
		if err != nil {
			return listed, s.ownerFault(err)
		} else if err := load.Add(task); err != nil {
			return listed, tooComplex(err)
		}
		listed.named.Tasks[id] = task
	}
	if c.Operation.Context == "" {
		return listed, nil
	}
	return lookUpContext(s, listed)
}

func lookUpTask(s *session, route *call.Route, id string) (owners.Entry, error) {
	if !call.ValidID(id) {
		return owners.Entry{}, owners.ErrNotOwner
	} else if err := s.ctx.Err(); err != nil { // Pebble does not look
		return owners.Entry{}, err
	}
	return s.owners.Look(s.ctx, owners.Task(route.Path, id))
}

// lookUpContext gives the call's context the upstream's name, under which the ledger and the audit log know it.
func lookUpContext(s *session, listed classified) (classified, *call.Fault) {
	c, given := *listed.call, listed.call.Operation.Context
	id, entry, err := findContext(s, &c, given)
	if err != nil && (c.Route.KnownContextsOnly || !errors.Is(err, owners.ErrNotOwner)) {
		return listed, s.ownerFault(err)
	} else if !call.ValidID(id) {
		return listed, call.BadRequest("a new contextId must be at most %d characters", call.MaxID-len(id)+len(given))
	}
	c.Operation.Context = id
	listed.call, listed.named.Context, listed.madeUpContext = &c, access.Context{Owner: entry.Owner, Accounts: entry.Accounts}, id != given
	return listed, nil
}

// findContext returns the upstream's name for a context, and its entry or ErrNotOwner.
// One that the caller owns under that very name keeps it. Any other is made up, whoever else has one like it.
func findContext(s *session, c *call.Call, id string) (string, owners.Entry, error) {
	route, caller := c.Route.Path, c.Caller.Principal
	entry, err := s.owners.Check(s.ctx, owners.Context(route, id), caller)
	if errors.Is(err, owners.ErrNotOwner) {
		id += idempotency.MessageSuffix(caller)
		entry, err = s.owners.Check(s.ctx, owners.Context(route, id), caller)
	}
	return id, entry, err
}

func (s *session) ownerFault(err error) *call.Fault {
	switch {
	case err == nil:
		return nil
	case !errors.Is(err, owners.ErrNotOwner):
		return call.LedgerFault(err)
	}
	return s.binding.unknownTask()
}
