package pipeline

import (
	"context"
	"errors"
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/content/catalogue"
	"github.com/qifeng-gateway/qifeng/internal/content/guard"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
	"github.com/qifeng-gateway/qifeng/proxy/internal/tasks"
)

// A binding is all that the pipeline knows of a protocol, once a request is decoded.
// Each embeds refusing, so whatever it leaves out is refused.
type binding interface {
	// classify holds a call to its route's own rules, and completes its listing. It returns the catalogue that it used, if any.
	classify(*snapshot, *call.Call, viewer) (*catalogue.View, *call.Fault)
	// needs says what the policy is asked. An operation that needs nothing is refused.
	needs(*call.Call, access.Named) access.Needs
	// unknownTask is the one answer for a task that is unknown or another's.
	unknownTask() *call.Fault
	// resource names, for the audit log, what a call is about besides its tasks and bound values.
	resource(*call.Call) (kind, id string)
	// dialect tells the guard how answers are built.
	dialect() *guard.Dialect
	// carrier carries out one call that has been granted.
	carrier(*attempt) carrier

	// recordsTasks says that tasks are followed in the ledger, and that their artifacts can be withheld.
	recordsTasks() bool
	// cancel stops a task whose authority was withdrawn.
	cancel(context.Context, tasks.Order) error
}

// A carrier is a protocol's part in an attempt. Each embeds refusingCarrier.
type carrier interface {
	// answer gets the answer to the call.
	answer() (*relay.Answer, *call.Fault)
	// stream takes a forwarded call's streamed response, and says which event ends it.
	stream(*upstream.Response, idempotency.Result) (relay.Last, *call.Fault)
	// conclude checks a forwarded call's result, and makes durable what that creates.
	conclude(*idempotency.Result) *call.Fault
	// replay gives a retry the first request's result.
	replay(*idempotency.Result) (*relay.Answer, *call.Fault)
	// restore puts back, in any answer, what the upstream was shown in another form.
	restore(*relay.Answer)
	// keepPrivate marks an answer as unfit for shared caches, where the protocol has a way of its own.
	keepPrivate(*relay.Answer)
	// present changes the form of an answer that has passed the guard, and adds none of an upstream's content.
	present(*relay.Answer)
}

// bindingOf takes a nil route for a request that matched none.
func bindingOf(route *call.Route) binding {
	if route == nil {
		return httpBinding{}
	}
	switch protocol := route.Protocol.(type) {
	case mcp.Protocol:
		return mcpBinding{rules: protocol}
	case a2a.Protocol:
		return a2aBinding{rules: protocol.Rules}
	case call.Plain:
		return httpBinding{}
	}
	return refusing{}
}

var faultUnbound = call.Faultf(http.StatusNotImplemented, call.CodeUnknownOperation, "the gateway has no rules for this operation, so it is not served")

// refusing is the binding that serves nothing.
type refusing struct{}

func (refusing) needs(*call.Call, access.Named) access.Needs { return access.Needs{} }
func (refusing) unknownTask() *call.Fault                    { return call.UnknownTask(http.StatusNotFound) }
func (refusing) resource(*call.Call) (kind, id string)       { return "", "" }
func (refusing) dialect() *guard.Dialect                     { return nil }
func (refusing) carrier(*attempt) carrier                    { return refusingCarrier{} }
func (refusing) recordsTasks() bool                          { return false }
func (refusing) cancel(context.Context, tasks.Order) error   { return faultUnbound }

func (refusing) classify(*snapshot, *call.Call, viewer) (*catalogue.View, *call.Fault) {
	return nil, faultUnbound
}

type refusingCarrier struct{}

func (refusingCarrier) answer() (*relay.Answer, *call.Fault)     { return nil, faultUnbound }
func (refusingCarrier) conclude(*idempotency.Result) *call.Fault { return faultUnbound }
func (refusingCarrier) replay(*idempotency.Result) (*relay.Answer, *call.Fault) {
	return nil, faultUnbound
}
func (refusingCarrier) restore(*relay.Answer)     {}
func (refusingCarrier) keepPrivate(*relay.Answer) {}
func (refusingCarrier) present(*relay.Answer)     {}

func (refusingCarrier) stream(*upstream.Response, idempotency.Result) (relay.Last, *call.Fault) {
	return nil, upstream.Fault(errors.New("the upstream streamed an answer that the protocol gives whole"))
}
