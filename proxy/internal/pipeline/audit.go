package pipeline

import (
	"errors"
	"net/http"
	"slices"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// A trail is what a session will tell the audit log when it finishes.
type trail struct {
	call    *call.Call // as far as it is known
	policy  string     // its version
	partial bool       // the answer lacks its artifacts
	metered bool       // the call was within its rate
	nonce   admission.Nonce
	pass    *pass // nil if the request was signed
	intent  audit.Intent
	outcome audit.Outcome
}

// noting tells the trail how far a stage has got with the call.
func (s *session) noting(listed classified, fault *call.Fault) (classified, *call.Fault) {
	s.trail.call = listed.call
	return listed, fault
}

// auditIntent is the last check. It comes before a stored result is repeated, too.
func auditIntent(s *session, g *grant) *call.Fault {
	c := s.audited(s.trail.call)
	if len(c.Resources) > audit.MaxResources {
		return call.BadRequest("a request may name at most %d resources", audit.MaxResources)
	}
	if c.Decision, s.trail.partial = audit.Allow, g.partial; g.partial {
		c.Decision = audit.Partial
	}
	c = s.withProof(c)
	if scope, keyed := keyScope(g.call); keyed {
		// Catching up takes a keyed intent without its nonce for a loss of the ledger, and so of the key.
		if fault := awaitNonce(s, g); fault != nil {
			return fault
		}
		c.KeepKey(s.vault, scope.RecordName())
	}
	var err error
	if s.trail.intent, err = s.audit.Intend(c); err != nil {
		return call.Unavailable("the audit log", err)
	}
	return nil
}

func (s *session) withProof(c audit.Call) audit.Call {
	if c.Unsigned == nil {
		c.Signed = audit.Keep(s.vault, c.Request, s.trail.call.Base, s.trail.call.Signature)
	}
	return c
}

// give records the tasks, or the context, that an answer is about to name and its request did not.
// It may be called on any goroutine, and after the session has finished.
func (s *session) give(context string, tasks ...string) {
	s.giveResources(slices.Concat(resourcesOf("context", context), resourcesOf("task", tasks...))...)
}

func (s *session) giveResources(resources ...string) {
	c := s.audited(s.terms.Load().call)
	given := slices.DeleteFunc(resources, func(resource string) bool { return slices.Contains(c.Resources, resource) })
	if c.Resources, c.Decision = given, audit.Allow; len(given) > 0 {
		s.audit.Give(s.trail.intent, c)
	}
}

// listed notes what a list is about to show.
func (t *trail) listed(names []string) { t.outcome.Listed = audit.ListOf(names) }

// auditOutcome records how the session ended. A request for metadata has neither intent nor error.
func (s *session) auditOutcome() {
	t := &s.trail
	if g := s.terms.Load(); g != nil {
		t.outcome.Guard = g.guard.Changes()
	}
	switch {
	case t.intent != 0 && t.partial: // which a retry finds out only after its intent
		s.audit.Conclude(t.intent, audit.Partial, t.outcome)
	case t.intent != 0:
		s.audit.Conclude(t.intent, "", t.outcome)
	case t.metered:
		s.audit.Refuse(s.withProof(s.audited(s.trail.call)), t.outcome)
	case t.outcome.Code != "":
		s.audit.RefuseUnmetered(s.withProof(s.audited(s.trail.call)), t.outcome)
	}
}

func (t *trail) failed(fault *call.Fault) {
	t.outcome.Code, t.outcome.Detail, t.outcome.Alert, t.outcome.Listed = fault.Code, fault.Message, fault.Alert, nil
	t.blame(fault.Cause)
}

// blame names the rule behind an error. Other causes may quote an upstream, and stay out.
func (t *trail) blame(cause error) {
	if denial, ok := errors.AsType[*access.Denial](cause); ok {
		t.outcome.Detail, t.outcome.Rules = "the policy refuses "+denial.Action+" on this "+denial.Resource, denial.Rules
	} else if rule, ok := errors.AsType[call.RefusedBy](cause); ok {
		t.outcome.Rules = []string{string(rule)}
	} else if revoked, ok := errors.AsType[access.Revoked](cause); ok {
		t.outcome.Detail = revoked.Error()
	}
}

func (t *trail) answered(status int, chainHash envelope.Digest) {
	t.outcome.Status, t.outcome.ChainHash = status, chainHash.String()
}

// unsealed is for an answer that got no seal, and so never left.
func (t *trail) unsealed() {
	if t.outcome.Status = envelope.Unavailable.Status(); t.outcome.Code == "" {
		t.outcome.Code, t.outcome.Detail = call.CodeUnavailable, "the answer could not be sealed"
	}
}

// streamed takes a nil end for a stream that was aborted.
func (t *trail) streamed(sent relay.Progress, end *relay.End) {
	t.outcome = audit.Outcome{Status: http.StatusOK, End: audit.Aborted, Events: sent.Events}
	if sent.ChainHash != (envelope.Digest{}) {
		t.outcome.ChainHash = sent.ChainHash.String()
	}
	if end == nil {
		return
	}
	if fault, ok := errors.AsType[*call.Fault](end.Cause); ok {
		t.failed(fault)
	}
	t.outcome.End = string(end.Reason)
	t.blame(end.Cause)
}

// audited describes the call, as far as it is known.
func (s *session) audited(c *call.Call) audit.Call {
	a := audit.CallBy(&c.Caller)
	if a.Request, a.App = c.Digest.String(), c.AppID; a.Unsigned == nil {
		a.Key = c.KeyID.String()
	}
	a.Session, a.Operation, a.Resources, a.Policy = c.Session, c.Operation.Name, s.resources(c), s.trail.policy
	a.Level, a.Impact, a.Definition, a.Catalogue = string(c.Listing.Level), string(c.Listing.Impact), c.Listing.Definition, c.Listing.Catalogue
	if a.Tool = c.Listing.Tool; a.Tool == "" {
		a.Tool = c.Operation.Tool
	}
	if c.Operation.Searches { // as it was asked for
		a.Operation, a.Tool = mcp.CallTool, mcp.SearchTools
	}
	if c.Route != nil {
		a.Route = c.Route.Path
	}
	return a
}

// resources lists what the call names, and nothing that it says about them.
func (s *session) resources(c *call.Call) (named []string) {
	op := &c.Operation
	add := func(kind string, ids ...string) { named = append(named, resourcesOf(kind, ids...)...) }
	add("customer", op.Customers...)
	add("account", op.Accounts...)
	add("task", op.Tasks...)
	add("context", op.Context)
	add("prompt", op.Completes.Prompt)
	add("uri", audit.Locator(op.Completes.URI))
	if g := s.terms.Load(); g != nil && len(op.Tasks) > 0 { // a task's answer is about its accounts
		add("account", slices.DeleteFunc(slices.Clone(g.accounts), func(account string) bool { return account == access.AllAccounts })...)
	}
	for _, uri := range op.Subscribes {
		add("uri", audit.Locator(uri))
	}
	add(s.binding.resource(c))
	slices.Sort(named)
	return slices.Compact(named)
}

func resourcesOf(kind string, ids ...string) (resources []string) {
	for _, id := range ids {
		if id != "" {
			resources = append(resources, kind+":"+id)
		}
	}
	return resources
}
