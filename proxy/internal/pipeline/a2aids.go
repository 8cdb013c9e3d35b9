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

// Callers choose their message IDs, and may make up contexts, so two may choose the same. An upstream
// that remembers them would give one the other's result, so it sees each under its caller's name.

// listRequest is upstreamRequest for ListTasks, which may filter by a context.
func (a *a2aCall) listRequest() (*upstream.Request, *call.Fault) {
	request := a.upstreamRequest()
	path, text, _ := strings.Cut(request.Target, "?")
	query, _ := url.ParseQuery(text) // it has been decoded
	id := query.Get(a2a.ContextID)
	if !call.ValidID(id) {
		return request, nil
	}
	id, _, err := findContext(a.session, a.call, id)
	if err != nil && !errors.Is(err, owners.ErrNotOwner) {
		return nil, call.LedgerFault(err)
	}
	query.Set(a2a.ContextID, id)
	request.Target = path + "?" + query.Encode()
	return request, nil
}

// messageRequest is upstreamRequest for an A2A send.
func (a *a2aCall) messageRequest() (*upstream.Request, *call.Fault) {
	c, request := a.call, a.upstreamRequest()
	suffix := func(id string) {
		request.Body, request.BodyDigest = a2a.WithSuffix(request.Body, id, idempotency.MessageSuffix(c.Caller.Principal)), envelope.Digest{}
	}
	if a.madeUpContext {
		suffix(a2a.ContextID)
	}
	if c.Operation.MessageID == "" {
		return request, nil
	}
	if c.Header[keyHeader] == "" { // so only the upstream can tell a retry
		if bare, err := a.bareIDs.Has(a.upstreamCtx, a.draining, c.Caller.Principal, c.Route.Path, c.Operation.MessageID); err != nil {
			return nil, call.LedgerFault(err)
		} else if bare {
			return request, nil
		}
	}
	suffix(a2a.MessageID)
	return request, nil
}

// restore gives the caller its own message and context IDs. The ledger keeps the upstream's, so this covers what is replayed too.
func (a *a2aCall) restore(answer *relay.Answer) {
	suffix := []byte(idempotency.MessageSuffix(a.call.Caller.Principal))
	editMessages(answer, func(message []byte) []byte { return a2a.WithoutSuffix(message, suffix) })
}
