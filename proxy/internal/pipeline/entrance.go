package pipeline

import (
	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/config"
)

const (
	// lobbyApp pays for the connections that have no call. No partner's ID has a space.
	lobbyApp = "waiting connections"
	// lobbyShare is the most that they get of limits.memory.
	lobbyShare = 4
)

func (g *Gateway) newEntrance() *admission.Entrance {
	return admission.NewEntrance(admission.Options{
		Hold: g.memory.Open(lobbyApp), Bytes: int(g.limits.Memory / lobbyShare),
		Seats: config.Descriptors() / 2, // the rest are for calls and their upstreams
	})
}
