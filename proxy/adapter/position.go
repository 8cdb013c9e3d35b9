package adapter

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// cancelTimeout bounds the request that tells the gateway of an agent's leaving.
const cancelTimeout = 5 * time.Second

// A tape is where an MCP or plain stream stands in the gateway's recording of it.
type tape struct {
	asked    bool
	position envelope.Cursor // zero until a stream's head has given it
	over     atomic.Bool     // so there is nothing left to cancel
}

// askForTape has the gateway record the stream of a call with a key, if it is no A2A task's.
func (x *exchange) askForTape(keyed bool) bool {
	x.outgoing.header.Del(call.PositionHeader)
	acts := x.operation.Acts || x.route == noRoute && !call.Safe(x.outgoing.method)
	if x.tape.asked = keyed && acts && x.config.ResumeFor > 0 && !x.binding.hasTasks; x.tape.asked {
		x.outgoing.header.Set(call.PositionHeader, call.PositionStart)
	}
	return x.tape.asked
}

// followTape takes a stream's head. A later one must go on just where the last has stopped.
func (x *exchange) followTape(head *envelope.Head) error {
	t := &x.tape
	if !t.asked {
		return nil
	}
	position, _ := envelope.ParseCursor(head.Headers[call.PositionHeader])
	switch {
	case t.position.Seq > 0 && position != t.position:
		return ownFault(http.StatusBadGateway, "not_resumed", "the stream broke, and the gateway went on from another place")
	case position.Seq == 0: // it is not recorded
		x.resumption.possible = false
	case t.position.Seq == 0:
		t.position = position
		x.cancelOnLeaving(position)
	}
	return nil
}

// cancelOnLeaving tells the gateway if the agent leaves early. It could not tell that from a
// broken connection, and would let the call go on for a while.
func (x *exchange) cancelOnLeaving(position envelope.Cursor) {
	last := &exchange{Adapter: x.Adapter, request: x.request, caller: x.caller, route: x.route, binding: x.binding, operation: x.operation, userToken: x.userToken}
	last.outgoing = x.outgoing.at(call.PositionCancel + position.String())
	context.AfterFunc(x.ctx, func() {
		if !x.tape.over.Load() {
			ctx, stop := context.WithTimeout(context.WithoutCancel(x.ctx), cancelTimeout)
			defer stop()
			last.ctx, last.cancel = context.WithCancelCause(ctx)
			if _, err := last.ask(); err != nil {
				last.logger().Info("the gateway could not be told that the agent has left", "error", err)
			}
		}
	})
}

// at returns the same request, for another position.
func (o outgoing) at(position string) outgoing {
	o.header = o.header.Clone()
	o.header.Set(call.PositionHeader, position)
	return o
}
