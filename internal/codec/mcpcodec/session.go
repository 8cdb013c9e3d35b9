package mcpcodec

import (
	"bytes"
	"container/list"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// patience is how long the server has for a request that no caller waits on.
const patience = 10 * time.Second

// A session is one owner's standing at the server. One that keeps no sessions gets the handshake all the same.
type session struct {
	*server
	owner  owner
	caller *identity.Caller // nil for the gateway

	ready        chan struct{} // closed after the handshake, which sets the next four
	err          error
	id, revision string
	greeting     unique.Handle[mcp.Greeting] // most sessions get the same, with pages of instructions

	logging     atomic.Bool
	subscribing sync.Mutex     // keeps subscribing and unsubscribing in order, and guards the next
	subscribers map[string]int // by resource

	header    map[string]string // that the caller last sent along, since a key in it may be rotated
	users     int               // a session without any is idle
	place     *list.Element     // among the idle
	lastUsed  time.Time
	ended     bool
	flights   []*flight
	strays    []stray
	abandoned time.Time // when a running call that could ask was last given up
	listeners map[*listener]bool
	side      *side // nil while closed
	noSide    bool
}

// newSession copies what it keeps, so that it holds on to no request.
func newSession(s *server, key owner, request *upstream.Request) *session {
	own := &session{server: s, owner: key, ready: make(chan struct{})}
	if request.Caller != nil {
		own.caller = new(*request.Caller)
		own.caller.Roles, own.caller.Scopes, own.caller.Accounts = nil, nil, nil // of which servers are not told
	}
	return own
}

// callersHeader returns the headers that a route lets pass besides MCP's own, such as a server's API key.
func callersHeader(request *upstream.Request) (header map[string]string) {
	for name, value := range request.Header {
		if !call.OfProtocol(name) {
			if header == nil {
				header = map[string]string{}
			}
			header[name] = value
		}
	}
	return header
}

func (s *server) ownRequest(caller *identity.Caller, header map[string]string, method string, body []byte) *upstream.Request {
	return (&upstream.Request{Caller: caller, Header: header}).With(method, s.client().Route.Upstream.EscapedPath(), body)
}

// A refusal is an answer to initialize that begins no session.
type refusal struct {
	status  int
	offered []string
	// foreign says that it came from a JSON-RPC server of another protocol.
	foreign bool
}

func (r *refusal) Error() string {
	return fmt.Sprintf("initialize got status %d and no session of %s", r.status, mcp.Served)
}

func (s *session) begin(deadline time.Time) {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	defer close(s.ready)
	defer s.release() // first, so that the session's last use is its caller's
	if s.err = s.handshake(ctx); s.err == nil {
		return
	}
	if refused, ok := errors.AsType[*refusal](s.err); ok && (turnsAway(refused.status) || refused.status == http.StatusOK) {
		s.verdict.Store(nil) // the server may have been replaced by a newer one
		s.err = fmt.Errorf("%w: %w", errTurnedAway, refused)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endLocked()
}

func (s *session) handshake(ctx context.Context) error {
	method, params := mcp.Initialize(s.owner.abilities)
	response, err := s.send(ctx, http.MethodPost, mcp.OlderRequest(s.nextID(), method, params))
	if err != nil {
		return err
	}
	answer, err := response.Answer()
	if err != nil {
		return err
	}
	if id := response.Header(mcp.SessionHeader); call.Printable(id) {
		s.id = id
	}
	greeting, revision, served := mcp.ReadGreeting(answer)
	if !served && revision != "" {
		return &refusal{status: response.Status, offered: []string{revision}}
	} else if !served {
		code := string(jsonscan.Get(answer, "error", "code")) // no such method, or A2A's word for another version
		return &refusal{response.Status, mcp.Offered(answer), code == "-32601" || code == "-32009"}
	}
	s.greeting, s.revision = unique.Make(greeting), revision
	return s.tell(ctx, mcp.OlderRequest(nil, mcp.Initialized, nil))
}

// request returns one of the gateway's own, on the session.
func (s *session) request(method string, body []byte) *upstream.Request {
	s.mu.Lock()
	header := s.header
	s.mu.Unlock()
	request := s.ownRequest(s.caller, header, method, body)
	mcp.OlderHeader(request.Header, s.revision, s.id)
	return request
}

// inPlaceOf returns the caller's request on the session, with another body.
func (s *session) inPlaceOf(callers *upstream.Request, body []byte) *upstream.Request {
	request := callers.With(http.MethodPost, callers.Target, body)
	mcp.OlderHeader(request.Header, s.revision, s.id)
	return request
}

func (s *session) send(ctx context.Context, method string, body []byte) (*upstream.Response, error) {
	return s.sendWithin(ctx, s.request(method, body))
}

// sendWithin is bounded by ctx alone.
func (s *server) sendWithin(ctx context.Context, request *upstream.Request) (*upstream.Response, error) {
	const never = 365 * 24 * time.Hour
	deadline, bounded := ctx.Deadline()
	if !bounded {
		deadline = time.Now().Add(never)
	}
	return s.client().Send(ctx, request, deadline)
}

// tell sends what gets no response: a notification, or the answer to the server's own request.
func (s *session) tell(ctx context.Context, message []byte) error {
	response, err := s.send(ctx, http.MethodPost, message)
	if err == nil {
		discard(response)
	}
	return err
}

func discard(response *upstream.Response) {
	response.Drain()
	response.Close()
}

// ask makes a request that is safe to repeat, and reports whether it succeeded.
func (s *session) ask(ctx context.Context, method string, params call.Object) (ok bool, _ error) {
	response, err := s.send(ctx, http.MethodPost, mcp.OlderRequest(s.nextID(), method, params))
	if err != nil {
		return false, notSent(err)
	}
	answer, err := response.Answer()
	if err != nil {
		return false, notSent(err)
	} else if lost, _ := s.isLost(ctx, response.Status); lost {
		return false, errTurnedAway
	}
	return mcp.HasResult(answer), nil
}

// isLost reports whether a status means that the server has forgotten the session, and then forgets it too.
// MCP says so with 404, and many servers with 400. Both have other causes, so a ping decides.
func (s *session) isLost(ctx context.Context, status int) (lost bool, toPing []byte) {
	if !turnsAway(status) {
		return false, nil
	}
	response, err := s.send(ctx, http.MethodPost, mcp.OlderRequest(s.nextID(), mcp.Ping, nil))
	if err != nil {
		return false, nil
	} else if !turnsAway(response.Status) {
		discard(response)
		return false, nil
	} else if toPing, err = response.Answer(); err != nil {
		return false, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetLocked()
	return true, toPing
}

// wasTurnedAway reports whether an answer shows that a call did not run. The ping must have been
// refused in the same words, since a server that lacks ping may give a tool's failure the same status.
func (s *session) wasTurnedAway(ctx context.Context, status int, answer []byte) bool {
	lost, toPing := s.isLost(ctx, status)
	m := mcp.ReadInbound(answer)
	return lost && !m.Dispatched() && bytes.Equal(m.Complaint(), mcp.ReadInbound(toPing).Complaint())
}

// turnLogsOn asks for every level once, since each call then filters for itself.
func (s *session) turnLogsOn(ctx context.Context) error {
	if s.logging.Load() || !s.greeting.Value().Logs() {
		return nil
	}
	_, err := s.ask(ctx, mcp.SetLevel, call.Object{"level": "debug"})
	s.logging.Store(err == nil)
	return err
}

// terminate frees the session at the server. If that fails, the server's own timeout must.
func (s *session) terminate(ctx context.Context) {
	if s.id == "" || ctx.Err() != nil {
		return
	}
	if response, err := s.send(ctx, http.MethodDelete, nil); err == nil {
		discard(response)
	}
}

func (s *session) tellLater(message []byte) {
	inBackground(func(ctx context.Context) { _ = s.tell(ctx, message) })
}

func inBackground(work func(context.Context)) {
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		work(ctx)
	}()
}
