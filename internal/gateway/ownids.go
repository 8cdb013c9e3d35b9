package gateway

import (
	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/a2a"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/relay"
	"github.com/qifeng-gateway/qifeng/internal/upstream"
)

// Callers choose their keys and message IDs, so two may choose the same. An upstream that
// remembers them would give one the other's result, so it sees each under its caller's name.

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

// messageRequest is upstreamRequest for an A2A send.
func (x *exchange) messageRequest() (*upstream.Request, *call.Fault) {
	c, request := x.call, x.upstreamRequest()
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
	request.Body, request.BodyDigest = a2a.WithMessageSuffix(c.Body, idempotency.MessageSuffix(c.Caller.Principal)), envelope.Digest{}
	return request, nil
}

// restore gives the caller its own message IDs. The ledger keeps the upstream's, so this covers what is replayed too.
func (a2aBinding) restore(x *exchange, answer *relay.Answer) {
	suffix := []byte(idempotency.MessageSuffix(x.call.Caller.Principal))
	if answer.Source != nil {
		answer.Source = &withOwnIDs{Source: answer.Source, suffix: suffix}
	} else {
		answer.Body = a2a.WithoutMessageSuffix(answer.Body, suffix)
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
	s.event.Data = a2a.WithoutMessageSuffix(event.Data, s.suffix)
	return &s.event, end
}
