package pipeline

import (
	"errors"
	"net/url"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// Callers choose their keys and message IDs, and may make up contexts, so two may choose the same. An upstream
// that remembers them would give one the other's result, so it sees each under its caller's name.

const keyHeader = "idempotency-key"

func (x *exchange) scopeKey(header map[string]string) {
	if key := header[keyHeader]; key != "" {
		header[keyHeader] = idempotency.UpstreamKey(x.call.Caller.Principal, key)
	}
}

// restoreKey is for an upstream that repeats the key in its answer.
func (x *exchange) restoreKey(header map[string]string) {
	if key := x.call.Header[keyHeader]; key != "" && header[keyHeader] != "" {
		header[keyHeader] = key
	}
}

// findContext returns the upstream's name for a context, and its entry or ErrNotOwner.
// One that the caller owns under that very name keeps it. Any other is made up, whoever else has one like it.
func (x *exchange) findContext(id string) (string, owners.Entry, error) {
	route, caller := x.call.Route.Path, x.call.Caller.Principal
	entry, err := x.owners.Check(x.ctx, owners.Context(route, id), caller)
	if errors.Is(err, owners.ErrNotOwner) {
		id += idempotency.MessageSuffix(caller)
		entry, err = x.owners.Check(x.ctx, owners.Context(route, id), caller)
	}
	return id, entry, err
}

// lookUpContext gives the call's context the upstream's name, under which the ledger and the audit log know it.
func (x *exchange) lookUpContext() (owners.Entry, *call.Fault) {
	op := &x.call.Operation
	id, entry, err := x.findContext(op.Context)
	if errors.Is(err, owners.ErrNotOwner) && !x.call.Route.KnownContextsOnly {
		err = nil
	}
	if err != nil {
		return entry, x.ownerFault(err)
	} else if !call.ValidID(id) {
		return entry, call.BadRequest("a new contextId must be at most %d characters", call.MaxID-len(id)+len(op.Context))
	}
	op.Context, x.madeUpContext = id, id != op.Context
	return entry, nil
}

// listRequest is upstreamRequest for ListTasks, which may filter by a context.
func (x *exchange) listRequest() (*upstream.Request, *call.Fault) {
	request := x.upstreamRequest()
	path, text, _ := strings.Cut(request.Target, "?")
	query, _ := url.ParseQuery(text) // it has been decoded
	id := query.Get(a2a.ContextID)
	if !call.ValidID(id) {
		return request, nil
	}
	id, _, err := x.findContext(id)
	if err != nil && !errors.Is(err, owners.ErrNotOwner) {
		return nil, call.LedgerFault(err)
	}
	query.Set(a2a.ContextID, id)
	request.Target = path + "?" + query.Encode()
	return request, nil
}

// messageRequest is upstreamRequest for an A2A send.
func (x *exchange) messageRequest() (*upstream.Request, *call.Fault) {
	c, request := x.call, x.upstreamRequest()
	suffix := func(id string) {
		request.Body, request.BodyDigest = a2a.WithSuffix(request.Body, id, idempotency.MessageSuffix(c.Caller.Principal)), envelope.Digest{}
	}
	if x.madeUpContext {
		suffix(a2a.ContextID)
	}
	if c.Operation.MessageID == "" {
		return request, nil
	}
	if c.Header[keyHeader] == "" { // so only the upstream can tell a retry
		if bare, err := x.bareIDs.Has(x.upstreamCtx, x.draining, c.Caller.Principal, c.Route.Path, c.Operation.MessageID); err != nil {
			return nil, call.LedgerFault(err)
		} else if bare {
			return request, nil
		}
	}
	suffix(a2a.MessageID)
	return request, nil
}

// restore gives the caller its own message and context IDs. The ledger keeps the upstream's, so this covers what is replayed too.
func (a2aBinding) restore(x *exchange, answer *relay.Answer) {
	suffix := []byte(idempotency.MessageSuffix(x.call.Caller.Principal))
	if answer.Source != nil {
		answer.Source = &withOwnIDs{Source: answer.Source, suffix: suffix}
	} else {
		answer.Body = a2a.WithoutSuffix(answer.Body, suffix)
	}
}

type withOwnIDs struct {
	relay.Source
	suffix []byte
	event  envelope.Event // a copy, since other readers share the source's
}

func (s *withOwnIDs) Next(wait bool) (*envelope.Event, *relay.End) {
	event, end := s.Source.Next(wait)
	if event == nil {
		return nil, end
	}
	s.event = *event
	s.event.Data = a2a.WithoutSuffix(event.Data, s.suffix)
	return &s.event, end
}
