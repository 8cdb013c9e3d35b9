package pipeline

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
	"github.com/qifeng-gateway/qifeng/proxy/internal/status"
	"github.com/qifeng-gateway/qifeng/proxy/internal/tracing"
)

var errClientLeft = errors.New("the client left")

// A session is what lives for as long as a verified request and its answer do.
type session struct {
	*Gateway
	*snapshot            // nil once a stream is open
	admittedUnder uint64 // its number
	binding       binding
	client        net.Addr
	// unsigned has the headers of tracing, the only ones that the profile lets pass without a signature.
	unsigned map[string]string

	ownRecipient *envelope.PublicKey // of an answer that needs no grant, if it is encrypted

	trail trail
	trace *tracing.Call // nil while tracing is off

	// terms is set once the call is subject to review. Other goroutines read nothing else of the call.
	terms     atomic.Pointer[grant]
	withdrawn atomic.Pointer[relay.End]
	stream    atomic.Pointer[relay.Stream] // if it outlives the handler
	delivery  atomic.Pointer[delivery]     // if that is recorded
	answering []func()                     // each gives up what only the answer needs
	held      []func()                     // each gives up a watch or a place

	// ctx ends when nobody waits for the answer. upstreamCtx ends then too, or
	// earlier with a *relay.End, which the client is still to be told.
	ctx, upstreamCtx       context.Context
	endCtx, endUpstreamCtx context.CancelCauseFunc
}

// beginSession returns one that must be finished.
func beginSession(r *inbound.Request, v verified, c *call.Call, arrived time.Time) *session {
	s := &session{Gateway: v.snapshot.Gateway, snapshot: v.snapshot, admittedUnder: v.snapshot.number, binding: bindingOf(c.Route), client: r.From, trail: trail{call: c, policy: v.snapshot.policy.Version()}}
	paid := memory.With(context.Background(), v.hold)
	s.ctx, s.endCtx = context.WithCancelCause(paid)
	s.upstreamCtx, s.endUpstreamCtx = context.WithCancelCause(paid) // as a child it would cost each open stream a map
	s.sessions.add(s)
	if s.hold(v.hold.Share().Release); !v.unread {
		s.answering = append(s.answering, r.Watch(func() { s.dropClient(errClientLeft) }))
	}
	for _, name := range []string{"Traceparent", "Tracestate"} {
		if value := r.Header.Get(name); value != "" && c.Header[strings.ToLower(name)] == "" {
			if s.unsigned == nil {
				s.unsigned = map[string]string{}
			}
			s.unsigned[strings.ToLower(name)] = value
		}
	}
	if s.tracer != nil {
		s.trace = s.tracer.Begin(cmp.Or(c.Header[tracing.Header], s.unsigned[tracing.Header]), arrived)
	}
	return s
}

// hold has something released when the session finishes.
func (s *session) hold(releases ...func()) { s.held = append(s.held, releases...) }

// finish follows the answer's end.
func (s *session) finish() {
	for _, release := range s.answering {
		release()
	}
	if d := s.delivery.Load(); d != nil {
		d.cancel(nil)
		s.finishPart(d)
	} else {
		s.release()
	}
}

func (s *session) release() {
	s.auditOutcome()
	s.sessions.remove(s)
	s.cancel(nil)
	for _, release := range s.held {
		release()
	}
}

// dropClient ends the call too, unless its stream is recorded.
func (s *session) dropClient(cause error) {
	if d := s.delivery.Load(); d != nil {
		d.cancel(cause)
		s.wake()
	} else {
		s.cancel(cause)
	}
}

func (s *session) cancel(cause error) {
	s.endCtx(cause)
	s.cancelUpstream(cause)
}

func (s *session) cancelUpstream(cause error) {
	s.endUpstreamCtx(cause)
	s.wake()
}

// wake is for a stream, which has no goroutine to notice that a context has ended.
func (s *session) wake() {
	if stream := s.stream.Load(); stream != nil {
		stream.Wake()
	}
}

// logger names the call by its request digest, which the partner knows too.
func (s *session) logger() *slog.Logger {
	c := s.trail.call
	log := s.log.With("request", c.Digest, "app", c.AppID)
	if s.trace != nil {
		log = log.With("trace", s.trace.ID())
	}
	if c.Route != nil {
		log = log.With("route", c.Route.Path, "operation", c.Operation.Name)
	}
	return log
}

// reportAnswer comes once the answer is sealed, or its stream is ready to begin.
func (s *session) reportAnswer(arrived time.Time, decoded bool) {
	c, outcome := s.trail.call, &s.trail.outcome
	facts := tracing.Facts{App: c.AppID, Status: cmp.Or(outcome.Status, http.StatusOK), Code: outcome.Code, Tool: c.Listing.Tool}
	if c.Route != nil {
		facts.Route = c.Route.Path
	}
	s.monitor.Answered(facts.App, facts.Route, facts.Status, facts.Code, time.Since(arrived))
	if s.trace == nil {
		return
	}
	if facts.Request = c.Digest.String(); decoded { // or else its name is whatever the caller sent
		facts.Operation = c.Operation.Name
	}
	s.trace.Answered(facts)
}

// reportEnd takes a nil end for a stream that was aborted.
func (s *session) reportEnd(end *relay.End, aborted error) {
	reason := status.Aborted
	if end != nil {
		reason = string(end.Reason)
	} else if clientLeft(aborted) {
		reason = status.Left
	}
	s.monitor.StreamEnded(s.trail.call.AppID, reason)
	s.trace.Streamed(reason, s.trail.outcome.Events)
}
