package pipeline

import (
	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// keepPrivate says in MCP's own terms what cache-control says in HTTP's.
func (mcpBinding) keepPrivate(answer *relay.Answer, operation string) {
	if answer.Source != nil {
		answer.Source = privateResults{answer.Source, operation}
	} else {
		answer.Body = mcp.KeepPrivate(answer.Body, operation)
	}
}

type privateResults struct {
	relay.Source
	method string
}

func (s privateResults) Next(wait bool) (*envelope.Event, *relay.End) {
	event, end := s.Source.Next(wait)
	if event != nil {
		event.Data = mcp.KeepPrivate(event.Data, s.method)
	}
	return event, end
}
