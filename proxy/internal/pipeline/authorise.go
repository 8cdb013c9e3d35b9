package pipeline

import (
	"errors"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
)

var faultReconciling = call.Faultf(http.StatusConflict, "reconciling", "this task's authority was withdrawn, and it could not be cancelled: reconciling, do not retry")

// authorise decides whether the call may go on, how much of the answer it gets, and whom to encrypt for.
func (x *exchange) authorise() *call.Fault {
	c := x.call
	if service := x.shown.Service; service != nil && !service.Operations.Allow(c.Route.Path, c.Operation) {
		return call.Faultf(http.StatusForbidden, call.CodeDenied, "this operation is not in the service principal's grant")
	}
	if c.Route.Encrypt {
		if x.recipient = c.App.EncryptionKey(time.Now()); x.recipient == nil {
			return call.Faultf(http.StatusForbidden, "no_encryption_key", "this route encrypts, and the app has no valid encryption key")
		}
	}
	named, fault := x.lookUp()
	if x.named = named; fault == nil {
		fault = firstFault(x.classifyTasks, x.keepTaskCurrency, x.checkCurrency)
	}
	if fault != nil {
		return fault
	}
	x.tools = access.Tools(c, named)
	needs := x.binding.needs(c, named)
	if len(needs.Required) == 0 {
		return faultUnbound
	}
	fault = x.decide(needs.WithBound(&c.Operation))
	task, aboutTask := named.Tasks[c.Operation.Resource]
	switch {
	case fault != nil && fault.Code == call.CodeDenied && aboutTask && task.Owner != c.Caller.Principal:
		return x.ownerFault(owners.ErrNotOwner)
	case fault != nil:
		return fault
	case task.Standing == owners.Reconciling && c.Operation.Acts && !c.Operation.Cancels:
		return faultReconciling
	}
	if aboutTask && task.Owner != c.Caller.Principal { // a colleague's, whatever the policy lets them read
		x.cutDown = x.binding.recordsTasks()
	}
	x.accounts = access.Accounts(c, named)
	if aboutTask && c.Operation.Acts && !c.Operation.Cancels {
		if err := access.CheckGrowth(task, x.accounts, access.Bound(&c.Operation)); err != nil {
			return tooComplex(err)
		}
	}
	return x.ownerFault(x.claim(named))
}

// claim adds the call's accounts to its context or MCP task, before the upstream can learn of them.
func (x *exchange) claim(named access.Named) error {
	c, known := x.call, named.Context
	if c.Operation.Name == mcp.UpdateTask {
		task := named.Tasks[c.Operation.Resource]
		task.Caller, task.Accounts, task.Bound = c.Caller, x.accounts, task.Bound.With(access.Bound(&c.Operation))
		return x.owners.Claim(x.ctx, owners.Task(c.Route.Path, c.Operation.Resource), task)
	}
	if c.Operation.Context == "" || known.Owner == c.Caller.Principal && len(owners.Besides(x.accounts, known.Accounts)) == 0 {
		return nil
	}
	// A2A lets a client make one up.
	return x.owners.Claim(x.ctx, owners.Context(c.Route.Path, c.Operation.Context), owners.Entry{Owner: c.Caller.Principal, Accounts: x.accounts})
}

// lookUp finds what the call names. No policy can open another's task, except to cancel a colleague's.
func (x *exchange) lookUp() (named access.Named, fault *call.Fault) {
	c := x.call
	if len(c.Operation.Tasks) > 0 {
		named.Tasks = map[string]owners.Entry{}
	}
	for _, id := range c.Operation.Tasks {
		if _, repeated := named.Tasks[id]; repeated {
			continue
		}
		task, err := x.lookUpTask(id)
		colleagues := c.Caller.Tenant != "" && task.Owner.Tenant == c.Caller.Tenant
		if err == nil && task.Owner != c.Caller.Principal && (!c.Operation.Cancels || !colleagues) {
			err = owners.ErrNotOwner
		}
		if err != nil {
			return named, x.ownerFault(err)
		} else if err := x.load.Add(task); err != nil {
			return named, tooComplex(err)
		}
		named.Tasks[id] = task
	}
	if c.Operation.Context != "" {
		named.Context, fault = x.lookUpContext()
	}
	return named, fault
}

func (x *exchange) lookUpTask(id string) (owners.Entry, error) {
	if !call.ValidID(id) {
		return owners.Entry{}, owners.ErrNotOwner
	} else if err := x.ctx.Err(); err != nil { // Pebble does not look
		return owners.Entry{}, err
	}
	return x.owners.Look(x.ctx, owners.Task(x.call.Route.Path, id))
}

// decide asks the PDP, and has what it allowed watched from then on.
func (x *exchange) decide(needs access.Needs) *call.Fault {
	denials, fault := x.ask(needs.Required, needs.Full)
	switch {
	case fault != nil:
		return fault
	case denials[0] != nil:
		return denied(denials[0])
	case denials[1] != nil:
		x.cutDown = true
		return x.watch(needs.Required)
	}
	return x.watch(append(needs.Required, needs.Full...))
}

func (x *exchange) ask(groups ...[]access.Need) ([]*access.Denial, *call.Fault) {
	return x.askAs(x.asker(), groups...)
}

func (x *exchange) askAs(asker access.Asker, groups ...[]access.Need) ([]*access.Denial, *call.Fault) {
	denials, err := asker.Decide(x.ctx, x.policy, groups...)
	if errors.Is(err, access.ErrTooComplex) {
		return nil, tooComplex(err)
	} else if err != nil {
		return nil, call.Unavailable("the policy service", err)
	}
	return denials, nil
}

func tooComplex(err error) *call.Fault {
	return call.Faultf(http.StatusBadRequest, catalogue.CodeTooComplex, "%v", err)
}

func (x *exchange) asker() access.Asker {
	return access.Asker{Caller: &x.call.Caller, Route: x.call.Route.Path, Operation: x.call.Operation.Name, Class: x.call.Listing.Class}
}

// denied leaves the rule's name to the log.
func denied(cause error) *call.Fault {
	fault := call.Faultf(http.StatusForbidden, call.CodeDenied, "the policy does not allow this")
	fault.Cause = cause
	return fault
}

func (x *exchange) ownerFault(err error) *call.Fault {
	switch {
	case err == nil:
		return nil
	case !errors.Is(err, owners.ErrNotOwner):
		return call.LedgerFault(err)
	}
	return x.binding.unknownTask()
}
