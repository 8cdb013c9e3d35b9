package pipeline

import (
	"errors"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
)

var faultReconciling = call.Faultf(http.StatusConflict, "reconciling", "this task's authority was withdrawn, and it could not be cancelled: reconciling, do not retry")

// A grant is the terms on which a call goes on.
type grant struct {
	*caller
	classified
	accounts []string // of a task that the call begins or continues
	tools    []string // whose revocation ends the call
	partial  bool     // the caller may not have artifacts

	recipient *envelope.PublicKey // nil for plaintext
	trusted   bool                // the recipient may have what the guard would mask
	guard     *guard.Guard        // nil if no rule applies
}

// checkRegistration holds a call to what the registry says of its caller, before anything is looked up for it.
func checkRegistration(who *caller, c *call.Call) *call.Fault {
	if service := who.shown.Service; service != nil && !service.Operations.Allow(c.Route.Path, c.Operation) {
		return call.Faultf(http.StatusForbidden, call.CodeDenied, "this operation is not in the service principal's grant")
	}
	_, fault := routeRecipient(c)
	return fault
}

// routeRecipient returns nil for a route that does not encrypt.
func routeRecipient(c *call.Call) (key *envelope.PublicKey, _ *call.Fault) {
	if c.Route == nil || !c.Route.Encrypt {
		return nil, nil
	} else if key = c.App.EncryptionKey(time.Now()); key == nil {
		return nil, call.Faultf(http.StatusForbidden, "no_encryption_key", "this route encrypts, and the app has no valid encryption key")
	}
	return key, nil
}

// authorise decides whether the call may go on, how much of the answer it gets, and whom to encrypt for.
func authorise(s *session, who *caller, listed classified) (g *grant, fault *call.Fault) {
	c, named := listed.call, listed.named
	g = &grant{caller: who, classified: listed, accounts: access.Accounts(c, named), tools: access.Tools(c, named)}
	if g.recipient, fault = routeRecipient(c); fault != nil {
		return nil, fault
	}
	needs := s.binding.needs(c, named)
	if len(needs.Required) == 0 {
		return nil, faultUnbound
	}
	g.partial, fault = s.decide(g, needs.WithBound(&c.Operation))
	task, aboutTask := named.Tasks[c.Operation.Resource]
	colleagues, acts := aboutTask && task.Owner != c.Caller.Principal, aboutTask && c.Operation.Acts && !c.Operation.Cancels
	switch {
	case fault != nil && fault.Code == call.CodeDenied && colleagues:
		return nil, s.binding.unknownTask()
	case fault != nil:
		return nil, fault
	case acts && task.Standing == owners.Reconciling:
		return nil, faultReconciling
	case acts:
		if err := access.CheckGrowth(task, g.accounts, access.Bound(&c.Operation)); err != nil {
			return nil, tooComplex(err)
		}
	}
	if colleagues || !s.reaches(c, c.Listing.Class) { // they may only cancel, whatever the policy lets them read
		g.partial = s.binding.recordsTasks()
	}
	if err := claim(s, g); err != nil {
		return nil, s.ownerFault(err)
	}
	return g, selectGuard(s, g)
}

// claim adds the call's accounts to its context or MCP task, before the upstream can learn of them.
func claim(s *session, g *grant) error {
	c, known := g.call, g.named.Context
	if c.Operation.Name == mcp.UpdateTask {
		task := g.named.Tasks[c.Operation.Resource]
		task.Caller, task.Accounts, task.Bound = c.Caller, g.accounts, task.Bound.With(access.Bound(&c.Operation))
		err := s.owners.Claim(s.ctx, owners.Task(c.Route.Path, c.Operation.Resource), task)
		if err == nil && task.Standing == owners.Running {
			s.overseeMCPTask(tasklog.Task{Route: c.Route.Path, ID: c.Operation.Resource}, task)
		}
		return err
	}
	if c.Operation.Context == "" || known.Owner == c.Caller.Principal && len(owners.Besides(g.accounts, known.Accounts)) == 0 {
		return nil
	}
	// A2A lets a client make one up.
	return s.owners.Claim(s.ctx, owners.Context(c.Route.Path, c.Operation.Context), owners.Entry{Owner: c.Caller.Principal, Accounts: g.accounts})
}

// selectGuard completes a grant with the rules for its answer. That is before any of it is seen, since a stream's head
// fixes its encryption. A caller with a key and the right to plaintext gets the answer encrypted in place of masked.
func selectGuard(s *session, g *grant) *call.Fault {
	rules, dialect := s.guardOf(g.call.Route), s.binding.dialect()
	if dialect == nil {
		return faultUnbound
	}
	if key := g.call.App.EncryptionKey(time.Now()); key != nil && !g.call.Caller.Unsigned && rules.Encrypts(g.call) {
		needs := access.ToReadPlaintext(g.call.Route.Path, g.tools, g.accounts)
		denials, fault := s.ask(askerOf(g.call), needs)
		if fault == nil && denials[0] == nil {
			g.recipient, g.trusted = key, true
			fault = s.watch(g, needs)
		}
		if fault != nil {
			return fault
		}
	}
	g.guard = rules.For(g.call, dialect, g.trusted)
	return nil
}

func (s *snapshot) guardOf(route *call.Route) *guard.Policy {
	return s.routes[route.Path].guard
}

// decide asks the PDP, and has what it allowed watched from then on.
func (s *session) decide(g *grant, needs access.Needs) (partial bool, _ *call.Fault) {
	denials, fault := s.ask(askerOf(g.call), needs.Required, needs.Full)
	switch {
	case fault != nil:
		return false, fault
	case denials[0] != nil:
		return false, denied(denials[0])
	case denials[1] != nil:
		return true, s.watch(g, needs.Required)
	}
	return false, s.watch(g, append(needs.Required, needs.Full...))
}

func (s *session) ask(asker access.Asker, groups ...[]access.Need) ([]*access.Denial, *call.Fault) {
	denials, err := asker.Decide(s.ctx, s.policy, groups...)
	if errors.Is(err, access.ErrTooComplex) {
		return nil, tooComplex(err)
	} else if err != nil {
		return nil, call.Unavailable("the policy service", err)
	}
	return denials, nil
}

func askerOf(c *call.Call) access.Asker {
	return access.Asker{Caller: &c.Caller, Route: c.Route.Path, Operation: c.Operation.Name, Class: c.Listing.Class}
}

func tooComplex(err error) *call.Fault {
	return call.Faultf(http.StatusBadRequest, catalogue.CodeTooComplex, "%v", err)
}

// denied leaves the rule's name to the log.
func denied(cause error) *call.Fault {
	fault := call.Faultf(http.StatusForbidden, call.CodeDenied, "the policy does not allow this")
	fault.Cause = cause
	return fault
}
