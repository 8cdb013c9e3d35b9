// Package mcpcodec lets the gateway call an MCP server of an older revision as if it spoke the one that is signed.
//
//	probe → session → flight → round
//
// A probe finds out what the server speaks. A session is one caller's. A flight is one
// request at the server, and a round is what one request of the caller's hears of it.
package mcpcodec

import (
	"container/list"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// A Codec is one config's view of a server. It implements upstream.Codec.
type Codec struct {
	client *upstream.Client
	rules  mcp.Protocol
	server *server
}

// A server is what the gateway knows of one, and holds there. It outlasts a reload.
type server struct {
	latest atomic.Pointer[Codec]

	verdict atomic.Pointer[verdict] // nil while unknown
	probing chan struct{}           // has room for one

	// Requests are numbered across sessions, since a server without any may tell them apart by nothing else.
	idPrefix string
	requests atomic.Uint64

	statePrefix string // tells the questions that wait here from another gateway's

	mu        sync.Mutex // also guards each session's state
	sessions  map[owner]*session
	idle      list.List // the least recently used first
	lingering list.List // the sessions whose side stream is open and unused, likewise
	sweeper   *time.Timer
	parked    map[string][]*flight // by app, the oldest first
	closed    bool
}

// New returns the Codec of a route's client.
func New(client *upstream.Client, rules mcp.Protocol) *Codec {
	c := &Codec{client, rules, &server{
		probing: make(chan struct{}, 1), idPrefix: `"` + rand.Text()[:8], statePrefix: rand.Text()[:8],
		sessions: map[owner]*session{}, parked: map[string][]*flight{},
	}}
	c.server.latest.Store(c)
	return c
}

// Succeed implements upstream.Codec.
func (c *Codec) Succeed(earlier upstream.Codec) {
	if old, same := earlier.(*Codec); same {
		old.server.mu.Lock()
		defer old.server.mu.Unlock()
		if !old.server.closed {
			c.server = old.server
			c.server.latest.Store(c)
		}
	}
}

// Close implements upstream.Codec.
func (c *Codec) Close() {
	if c.server.latest.Load() == c {
		c.server.close()
	}
}

// maxTries lets a call meet a lost session, and then a server that has changed its revision.
const maxTries = 3

// errTurnedAway says that the server did not take a request in, so it may be sent anew.
var errTurnedAway = fmt.Errorf("%w: the upstream keeps no session", upstream.ErrNotSent)

// Do implements upstream.Codec.
func (c *Codec) Do(ctx context.Context, request *upstream.Request, deadline time.Time) (*upstream.Response, error) {
	for try := 1; ; try++ {
		known, err := c.server.judge(ctx, request, deadline)
		if err != nil {
			return nil, notSent(err)
		} else if known == nil || !known.older {
			return c.pass(ctx, request, deadline, known)
		}
		if response, err := c.server.translate(ctx, request, deadline); !errors.Is(err, errTurnedAway) || try == maxTries {
			return response, err
		}
	}
}

func notSent(err error) error { return fmt.Errorf("%w: %w", upstream.ErrNotSent, err) }

// pass sends a request as it is, and learns from the answer.
func (c *Codec) pass(ctx context.Context, request *upstream.Request, deadline time.Time, known *verdict) (*upstream.Response, error) {
	response, err := c.client.Send(ctx, request, deadline)
	switch {
	case err != nil:
	case known == nil && response.Status < http.StatusMultipleChoices && !c.server.hasSessions(): // or it refuses just this caller
		c.server.verdict.CompareAndSwap(nil, &verdict{at: time.Now()})
	case known != nil && turnsAway(response.Status) && time.Since(known.at) > minVerdictAge:
		c.server.verdict.CompareAndSwap(known, nil)
	}
	return response, err
}

// turnsAway is true of the statuses with which servers refuse a revision or a session that they do not know.
func turnsAway(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusNotFound
}

func (s *server) translate(ctx context.Context, request *upstream.Request, deadline time.Time) (*upstream.Response, error) {
	out := mcp.ReadOutbound(request.Body)
	switch {
	case out.ID == nil: // a call is cancelled by leaving it, and the id that this names is not the server's
		return upstream.Whole(http.StatusAccepted, nil), nil
	case out.State != "":
		return s.resume(ctx, request, out, deadline)
	case !out.IsOlder() && out.Method != mcp.Discover && out.Method != mcp.Listen:
		return refuse(out, call.Faultf(http.StatusNotFound, call.CodeUnknownOperation, "the upstream speaks an MCP from before %s, which lacks this method", mcp.Revision)), nil
	}
	own, err := s.acquire(ctx, request, out.Abilities, deadline)
	if err != nil {
		return nil, notSent(err)
	}
	defer own.release()
	switch out.Method {
	case mcp.Discover:
		return upstream.Whole(http.StatusOK, own.greeting.Value().Discovery(out.ID)), nil
	case mcp.Listen:
		return own.listen(ctx, out, deadline)
	}
	return own.call(ctx, request, out, deadline)
}

func refuse(out mcp.Outbound, fault *call.Fault) *upstream.Response {
	return upstream.Whole(fault.Status, mcp.Refuse(out.ID, fault))
}

func (s *server) client() *upstream.Client { return s.latest.Load().client }
func (s *server) rules() *mcp.Protocol     { return &s.latest.Load().rules }

func (s *server) nextID() []byte {
	return append(strconv.AppendUint(append(make([]byte, 0, 32), s.idPrefix...), s.requests.Add(1), 10), '"')
}
