package mcpcodec

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// maxParked is how many of one app's calls may wait for input on a route. The oldest makes way.
const maxParked = 1000

var (
	faultUnknownState = call.Faultf(http.StatusBadRequest, mcp.CodeUnknownState,
		"no call waits for this input: it has timed out, the upstream has lost its session, or it was made with other rights")
	faultAskedElsewhere = call.Faultf(http.StatusBadRequest, mcp.CodeUnknownState,
		"this question was asked through another gateway, or before this one restarted, so the upstream did not get the answer. "+
			"The upstream speaks an MCP from before %s, whose questions only the gateway that passed them on can answer. "+
			"Send the answer again to that gateway, and ask the bank to have its load balancer keep each partner on one", mcp.Revision)
)

// park keeps a flight until the caller comes back with the state that it returns.
func (f *flight) park(question mcp.Inbound) (state string) {
	state = f.statePrefix + rand.Text()
	f.parkAs(state, question)
	return state
}

func (f *flight) parkAs(state string, question mcp.Inbound) {
	f.mu.Lock()
	defer f.mu.Unlock()
	app := f.owner.App
	if waiting := f.parked[app]; len(waiting) == maxParked {
		waiting[0].expireLocked()
	}
	f.state, f.question, f.parked[app] = state, question, append(f.parked[app], f)
	f.expiry = time.AfterFunc(f.rules().InputTimeout, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.state == state {
			f.expireLocked()
		}
	})
	if f.ended {
		f.expireLocked()
	}
	f.releaseLocked()
}

func (f *flight) expireLocked() {
	f.unparkLocked()
	f.landLocked(false)
}

func (f *flight) unparkLocked() {
	app := f.owner.App
	if f.parked[app] = slices.DeleteFunc(f.parked[app], func(other *flight) bool { return other == f }); len(f.parked[app]) == 0 {
		delete(f.parked, app)
	}
	f.state = ""
	f.expiry.Stop()
}

// claim returns the caller's flight that waits under a state, if there is one.
func (s *server) claim(caller *identity.Caller, state string) *flight {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.parked[caller.App] {
		if f.state == state && f.owner == ownerOf(caller, f.owner.abilities) {
			f.unparkLocked()
			f.useLocked()
			return f
		}
	}
	return nil
}

// resume gives the server the caller's input, and the caller what follows. It never begins the call anew.
func (s *server) resume(ctx context.Context, request *upstream.Request, out mcp.Outbound, deadline time.Time) (*upstream.Response, error) {
	if !strings.HasPrefix(out.State, s.statePrefix) {
		return refuse(out, faultAskedElsewhere), nil
	}
	f := s.claim(request.Caller, out.State)
	if f == nil {
		return refuse(out, faultUnknownState), nil
	}
	question := f.question
	input := out.Input(question)
	if input == nil {
		return upstream.Whole(http.StatusOK, out.AskForInput(question, f.park(question))), nil
	}
	response, err := s.client().Send(ctx, f.inPlaceOf(request, input), deadline)
	if errors.Is(err, upstream.ErrNotSent) {
		f.parkAs(out.State, question) // the round is given back, too
		return nil, err
	} else if err != nil {
		f.land(false)
		return nil, err
	}
	discard(response) // if the server no longer waits for it, the flight's own response says why
	events := newFeed(ctx, deadline)
	return f.attend(events, out).head.WithEvents(events), nil
}
