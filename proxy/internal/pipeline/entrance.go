package pipeline

import (
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
)

const (
	// lobbyApp pays for the connections that have no call. No partner's ID has a space.
	lobbyApp = "waiting connections"
	// lobbyShare is the most that they get of limits.memory.
	lobbyShare = 4
	// turnsPerCPU keeps a round to a millisecond or two.
	turnsPerCPU = 4
	// patienceShare is the part of limits.request_timeout that a request may spend in line.
	patienceShare = 3
)

// cpus is taken before drivers are given scheduler slots of their own.
var cpus = runtime.GOMAXPROCS(0)

func (g *Gateway) newEntrance() *admission.Entrance {
	return admission.NewEntrance(admission.Options{
		Hold: g.memory.Open(lobbyApp), Bytes: int(g.limits.Memory / lobbyShare),
		Seats: config.Descriptors() / 2, // the rest are for calls and their upstreams
		Turns: turnsPerCPU * cpus, Patience: g.limits.RequestTimeout.Duration / patienceShare,
	})
}

// awaitTurn comes before all that costs CPU. Even a malformed request has to wait for its refusal.
func (g *Gateway) awaitTurn(r *inbound.Request) error {
	s := g.current.Load()
	app, _ := s.claimedApp(r.Header)
	r.Visitor.Claim(app, s.channel.Address(arrival(r)))
	return r.Visitor.AwaitTurn(r.Watch)
}

// shed refuses a request that got no turn. It costs little, and spares the client a new connection.
func (g *Gateway) shed(r *inbound.Request, why error) inbound.Response {
	response := g.current.Load().refuse(r.From, rand.Text(), fmt.Errorf("%w: %w", envelope.Unavailable, why))
	response.Last = r.Err != nil || !errors.Is(why, admission.ErrOverloaded)
	return response
}

// saysLater is true of a refusal that a client may meet by asking again.
func saysLater(fault *call.Fault) bool { return fault != nil && fault.Headers["retry-after"] != "" }
