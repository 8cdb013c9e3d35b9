package pipeline

import (
	"errors"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

var endOfListen = &relay.End{Reason: envelope.ReasonLimit, Cause: errors.New("the subscription's time is up")}

// A subscription is the stream of a subscriptions/listen. It passes news only of
// what was authorised, and when its time is up it ends as a server would end it.
type subscription struct {
	relay.Source
	mcp.Subscription
	of             *mcpCall
	patience       time.Duration
	idle, lifetime *time.Timer
	over           bool
}

func (a *mcpCall) listen(source relay.Source) relay.Source {
	rules := a.call.Route.Protocol.(mcp.Protocol)
	end := func() { a.cancelUpstream(endOfListen) }
	return &subscription{
		Source: source, Subscription: mcp.SubscriptionOf(a.call.Operation), of: a,
		patience: rules.ListenIdle, idle: time.AfterFunc(rules.ListenIdle, end), lifetime: time.AfterFunc(rules.ListenLifetime, end),
	}
}

func (s *subscription) Next(d relay.Driver) (*envelope.Event, *relay.End) {
	for !s.over {
		switch event, end := s.Source.Next(d); {
		case end == endOfListen:
			s.over = true
			return &envelope.Event{Event: sse.Event{Data: mcp.EndOfListen(s.of.call.Operation.RPCID)}}, nil
		case event == nil:
			return nil, end
		case s.Covers(event.Data):
			s.idle.Reset(s.patience)
			return event, nil
		}
		s.of.logger().Warn("dropped news of a task or resource that the subscription does not name")
	}
	return nil, relay.Complete
}

func (s *subscription) Close() {
	s.idle.Stop()
	s.lifetime.Stop()
	s.Source.Close()
}
