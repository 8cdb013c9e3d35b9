package gateway

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/a2a"
	"github.com/qifeng-gateway/qifeng/internal/access"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/history"
	"github.com/qifeng-gateway/qifeng/internal/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/mcp"
	"github.com/qifeng-gateway/qifeng/internal/owners"
	"github.com/qifeng-gateway/qifeng/internal/relay"
	"github.com/qifeng-gateway/qifeng/internal/tracing"
	"github.com/qifeng-gateway/qifeng/internal/upstream"
)

func (x *exchange) upstreamRequest() *upstream.Request {
	c := x.call
	request := &upstream.Request{
		Method: c.Operation.Method, Target: c.UpstreamTarget(), Header: c.UpstreamHeader(), Body: c.Body,
		Caller: &c.Caller, ID: x.call.Digest.String(), BodyDigest: c.BodyDigest, Unsigned: map[string]string{},
		Withdrawn: func() bool { return x.withdrawn.Load() != nil },
	}
	if _, isA2A := a2a.RulesOf(c.Route); isA2A { // not every server reads the version from the query
		request.Header[a2a.VersionHeader] = a2a.Version
	}
	for _, name := range []string{"traceparent", "tracestate"} { // the profile's only unsigned ones
		if value := x.http.Header.Peek(name); len(value) > 0 && request.Header[name] == "" {
			request.Unsigned[name] = string(value)
		}
	}
	if x.trace != nil && request.Header[tracing.Header] != "" {
		request.Header[tracing.Header] = x.trace.Parent()
	} else if x.trace != nil {
		request.Unsigned[tracing.Header] = x.trace.Parent()
	}
	return request
}

// forward calls the upstream for an answer that is not recorded.
func (x *exchange) forward() (*relay.Answer, *call.Fault) {
	route := x.call.Route
	_, isMCP := route.Protocol.(mcp.Protocol)
	// A caller with a key will come back for the result. In MCP, though, leaving cancels.
	ctx := x.upstreamCtx
	if x.intent != nil && !isMCP {
		ctx = context.WithoutCancel(ctx)
	}
	response, err := x.upstreams[route.Path].Do(ctx, x.upstreamRequest(), time.Now().Add(x.limits.UpstreamTimeout.Duration))
	if err != nil {
		x.intent.Fail(errors.Is(err, upstream.ErrNotSent))
		return nil, upstream.Fault(err)
	}
	result := idempotency.Result{Status: response.Status, Headers: response.Headers(route.ResponseHeaders), Accounts: x.accounts}
	answer := &relay.Answer{Status: result.Status, Headers: result.Headers}

	if !response.IsStream() {
		answer.Body, err = response.ReadAll(int(x.limits.ResponseBody))
		if response.Close(); err != nil {
			return nil, upstream.Fault(err)
		}
		result.Body = answer.Body
		return answer, x.conclude(result)
	}
	var last relay.Last
	switch route.Protocol.(type) {
	case a2a.Protocol: // its events would pass the ledger by
		response.Close()
		return nil, upstream.Fault(errors.New("the upstream streamed an answer that A2A gives whole"))
	case mcp.Protocol:
		last = x.lastOfMCP(result)
	default:
		if x.intent != nil {
			context.AfterFunc(x.upstreamCtx, response.Cut)
			_ = x.conclude(idempotency.Result{Status: result.Status, NotKept: true})
		}
	}
	answer.Source = relay.NewUpstream(x.upstreamCtx, response, int(x.limits.Event), last)
	return answer, nil
}

func (x *exchange) lastOfMCP(result idempotency.Result) relay.Last {
	return func(data []byte) (bool, *relay.End) {
		if !mcp.Answers(data, x.call.Operation.RPCID) {
			if mcp.IsResult(data) { // it would pass by all that conclude checks
				return false, relay.EndOf(upstream.Fault(errors.New("the stream has a result under another id than the request's")))
			}
			if len(x.named.Tasks) > 0 {
				if fault := x.checkResult(data); fault != nil {
					return false, relay.EndOf(fault)
				}
			}
			return false, nil
		}
		result.Event, result.Body = new(""), data
		if fault := x.conclude(result); fault != nil {
			return false, relay.EndOf(fault)
		}
		return true, nil
	}
}

// conclude makes durable what a result creates, before the caller sees it.
func (x *exchange) conclude(result idempotency.Result) *call.Fault {
	if fault := x.checkTaskShown(result); fault != nil {
		return fault
	}
	if result.Status < http.StatusMultipleChoices {
		if fault := x.checkResult(result.Body); fault != nil {
			return fault
		}
	}
	if fault := x.settleRound(result.Body); fault != nil {
		return fault
	}
	if c := x.call; c.Operation.Name == mcp.CallTool {
		if id, created := mcp.CreatedTask(result.Body); created {
			if !call.ValidID(id) {
				return upstream.Fault(errors.New("the result names no task by an ID that can be kept"))
			}
			entry := owners.Entry{Owner: c.Caller.Principal, Caller: c.Caller, Accounts: x.accounts, Tool: c.Operation.Tool}
			err := x.owners.Secure(context.WithoutCancel(x.ctx), owners.Task(c.Route.Path, id), entry)
			if errors.Is(err, owners.ErrNotOwner) {
				return upstream.Fault(errors.New("the result is about another caller's task"))
			} else if err != nil {
				return call.LedgerFault(err)
			}
			if errors.As(x.warden.Check(&c.Caller, c.Operation.Tool), new(access.Revoked)) { // the sweep may have passed
				x.recaller.Recall(history.Task{Route: c.Route.Path, ID: id})
			}
			if result.Task = id; !c.Operation.TakesTasks { // some clients would take it for an empty success
				return upstream.Fault(errors.New("the result is a task, for a client that did not opt in to one"))
			}
		}
	}
	// The answer passes even so: the key then says "unknown", which is safe.
	if err := x.intent.Complete(result); err != nil {
		x.logger().Warn("a result could not be stored", "error", err)
	}
	return nil
}
