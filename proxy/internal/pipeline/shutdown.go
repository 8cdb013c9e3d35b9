package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/proxy/internal/http1"
)

const (
	shutdownGrace = 10 * time.Second
	// lastWord is how long a call that outlasts the grace has to tell its caller.
	lastWord = time.Second
)

var endOverdue = &relay.End{Reason: envelope.ReasonUnavailable, Cause: errors.New("the gateway stopped before the call had finished")}

// stopServing returns once every call has, so that none finds the log or the store closed.
func (g *gateway) stopServing(grace context.Context, server *http1.Server, endCalls func()) {
	if server.Stop(grace) == nil {
		return
	}
	g.log.Warn("the calls that are still open are cancelled", "connections", server.Connections())
	endCalls()
	last, cancel := context.WithTimeout(context.Background(), lastWord)
	defer cancel()
	if server.Stop(last) != nil {
		server.Cut()
	}
}

// endWhenOverdue ends the call at the end of the grace: first its upstream's part, and then the rest.
func (x *exchange) endWhenOverdue() (stop func()) {
	release := context.AfterFunc(x.overdue, func() {
		x.withdraw(endOverdue)
		time.AfterFunc(lastWord, func() { x.cancel(endOverdue) })
	})
	return func() { release() }
}
