package mcpcodec

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

const (
	// farewell is how long a gateway that stops spends on ending its sessions, so many at a time.
	farewell        = 2 * time.Second
	farewellsAtOnce = 16
)

var errFull = fmt.Errorf("%w: all of the route's sessions are in use", upstream.ErrBusy)

// An owner has one session. It is a caller with all that a server is told of its rights,
// since the server may have settled what the session can do when that began.
type owner struct {
	identity.Principal
	rights    string // empty for the gateway itself
	abilities mcp.Abilities
}

func ownerOf(c *identity.Caller, abilities mcp.Abilities) owner {
	if c == nil { // it lists tools to pin, and servers hide those that a client could not use
		return owner{abilities: mcp.Elicitation | mcp.Sampling}
	}
	var rights []byte
	for _, attribute := range [...]string{c.Kind, c.Actor, c.Channel, c.UserType, c.Branch, c.DataScope, c.Customer, c.AuthStrength} {
		rights = append(binary.AppendUvarint(rights, uint64(len(attribute))), attribute...)
	}
	return owner{c.Principal, string(rights), abilities}
}

// acquire returns the caller's session, which must be released.
func (s *server) acquire(ctx context.Context, request *upstream.Request, abilities mcp.Abilities, deadline time.Time) (*session, error) {
	own, err := s.find(request, abilities, deadline)
	if err != nil {
		return nil, err
	}
	if _, err = retry.Receive(ctx, own.ready); err == nil { // the handshake has a deadline of its own
		err = own.err
	}
	if err != nil {
		own.release()
		return nil, err
	}
	return own, nil
}

func (s *server) find(request *upstream.Request, abilities mcp.Abilities, deadline time.Time) (*session, error) {
	key, header := ownerOf(request.Caller, abilities), callersHeader(request)
	s.mu.Lock()
	defer s.mu.Unlock()
	if own := s.sessions[key]; own != nil {
		own.useLocked()
		own.header = header
		return own, nil
	}
	for request.Caller != nil && s.callersSessions() >= s.rules().Sessions {
		if s.idle.Len() == 0 {
			return nil, errFull
		}
		s.idle.Front().Value.(*session).endLocked()
	}
	own := newSession(s, key, request)
	own.header = header
	s.sessions[key], own.users = own, 2 // the caller, and the handshake, which others may be waiting for
	go own.begin(deadline)
	return own, nil
}

func (s *server) hasSessions() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.sessions) > 0
}

// callersSessions leaves out the gateway's own, which listens for changes and so is never idle.
func (s *server) callersSessions() int {
	if s.sessions[ownerOf(nil, 0)] != nil {
		return len(s.sessions) - 1
	}
	return len(s.sessions)
}

func (s *session) useLocked() {
	if s.users++; s.place != nil {
		s.idle.Remove(s.place)
		s.place = nil
	}
}

func (s *session) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releaseLocked()
}

func (s *session) releaseLocked() {
	switch s.users--; {
	case s.users > 0 || s.ended:
	case s.closed:
		s.endLocked()
	default:
		s.place, s.lastUsed = s.idle.PushBack(s), time.Now()
		if s.sweeper == nil {
			s.sweeper = time.AfterFunc(s.rules().SessionIdle, s.sweep)
		}
	}
}

// sweep ends the sessions whose time is up, unless a call on one waits for input.
func (s *server) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.sweeper = nil; s.idle.Len() > 0 && !s.closed; {
		oldest := s.idle.Front().Value.(*session)
		if left := s.rules().SessionIdle - time.Since(oldest.lastUsed); left > 0 {
			s.sweeper = time.AfterFunc(left, s.sweep)
			return
		} else if len(oldest.flights) == 0 {
			oldest.endLocked()
		} else {
			oldest.lastUsed = time.Now()
			s.idle.MoveToBack(oldest.place)
		}
	}
}

// endLocked forgets a session, and tells the server in the background.
func (s *session) endLocked() {
	s.forgetLocked()
	inBackground(s.terminate)
}

// forgetLocked lets calls under way run to their end, but those that wait for input could not go on.
func (s *session) forgetLocked() {
	if s.ended {
		return
	}
	if s.ended = true; s.place != nil {
		s.idle.Remove(s.place)
		s.place = nil
	}
	delete(s.sessions, s.owner)
	for _, f := range slices.Clone(s.flights) {
		if f.state != "" {
			f.expireLocked()
		}
	}
	s.closeSideLocked()
	for l := range s.listeners {
		s.dismissLocked(l)
	}
}

// close ends the idle sessions now, and the others as they come to rest.
func (s *server) close() {
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	var idle []*session
	s.mu.Lock()
	if s.closed = true; s.sweeper != nil {
		s.sweeper.Stop()
	}
	for s.idle.Len() > 0 {
		own := s.idle.Front().Value.(*session)
		own.forgetLocked()
		idle = append(idle, own)
	}
	s.mu.Unlock()

	var farewells errgroup.Group
	farewells.SetLimit(farewellsAtOnce)
	for _, own := range idle {
		farewells.Go(func() error { own.terminate(ctx); return nil })
	}
	_ = farewells.Wait()
}
