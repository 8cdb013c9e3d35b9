package pipeline

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/auth/admission"
	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
)

// smallBody is read even without room, so that its refusal has its id and its connection lives on.
const smallBody = 8 << 10

var faultNoMemory = func() *call.Fault {
	fault := call.Faultf(http.StatusServiceUnavailable, call.CodeUnavailable, "the gateway has no memory left for this app's requests").RetryAfter(time.Second)
	fault.Cause = memory.ErrFull
	return fault
}()

// A verified is an authentic request, with the config and the memory that it was given.
type verified struct {
	*call.Admitted
	snapshot *snapshot
	nonce    admission.Nonce
	pass     *pass // in place of a signature and a nonce, for a stock client
	hold     *memory.Hold
	noRoom   bool // and so it is to be refused
	unread   bool
}

// paidFor keeps the request's memory until its response has been written.
func (v verified) paidFor(response inbound.Response) inbound.Response {
	response.Done = v.hold.Release
	return response
}

// verify authenticates a request. No body is read, or invited, without a valid signature.
func (g *Gateway) verify(r *inbound.Request) (v verified, err error) {
	s := g.current.Load()
	if r.Err != nil {
		return v, r.Err
	}
	claim, err := s.verifier.Header(envelope.Request{Method: r.Method, Target: r.Target, Header: r.Header})
	if err != nil {
		return v, err
	}
	signed, err := s.verifier.Signature(claim, r.Length)
	if err != nil {
		return v, err
	}
	if err := g.sealer.Batcher.Ready(); err != nil { // shed load before it costs a body and a nonce
		return v, fmt.Errorf("%w: %w", envelope.Unavailable, err)
	}
	if v, err = s.readBody(r, claim.AppID(), signed); err != nil {
		return v, err
	}
	if v.snapshot = g.current.Load(); v.snapshot != s { // a slow body must not keep an old config alive
		err = v.snapshot.verifier.Readmit(v.Admitted)
	}
	if err == nil && g.mender.Seen(v.Digest) {
		err = fmt.Errorf("%w: the audit log has this request", envelope.Replayed)
	}
	if err != nil {
		return verified{hold: v.hold}, err
	}
	r.Visitor.Prove()
	// An upstream must not act on a request whose answer could not be sealed.
	if err := g.sealer.Batcher.Ready(); errors.Is(err, hsmpool.ErrUnavailable) {
		return v, fmt.Errorf("%w: %w", envelope.Unavailable, err)
	}
	return v, nil
}

func arrival(r *inbound.Request) peer.Arrival {
	return peer.Arrival{From: r.From, Certificate: r.Certificate, Protocol: r.Protocol, Header: r.Header}
}

// readBody reads one for which the app has room.
func (s *snapshot) readBody(r *inbound.Request, app string, signed *admission.Signed) (v verified, err error) {
	paid := max(r.Length, 0)
	v.hold = s.memory.Open(app)
	if v.noRoom = v.hold.Try(config.CallMemory+memory.BodyCopies*paid) != nil; v.noRoom {
		r.Visitor.Grow(memory.BodyCopies * smallBody)
	} else if err := r.Visitor.LeaveFor(v.hold); err != nil {
		return v, fmt.Errorf("%w: %w", envelope.Unavailable, err)
	}
	if v.unread = v.noRoom && (r.Length > smallBody || r.Length < 0); !v.unread {
		v.Admitted, err = s.verifier.Body(context.Background(), signed, memory.Metered(r.Body, paid, v.hold.Try))
	}
	if v.unread || errors.Is(err, memory.ErrFull) {
		v.noRoom, v.unread = true, true
		v.Admitted, err = s.verifier.Decline(context.Background(), signed)
	}
	v.nonce = signed.Nonce
	return v, err
}

// awaitNonce does not wait after an intent, whose commit has synced the nonce too.
func awaitNonce(s *session, _ *grant) *call.Fault {
	if err := s.trail.nonce.Await(); err != nil {
		return call.LedgerFault(err)
	}
	return nil
}
