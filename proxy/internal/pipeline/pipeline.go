// Package pipeline takes a request through the stages, given a config, a batcher and a store.
// It knows no HTTP version and no kind of connection.
package pipeline

import (
	"cmp"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
)

// Handle is the life of a request. Each stage makes a value that no later one changes.
//
//	queue → verify → decode → identify → classify → authorise → audit → deduplicate → forward → screen → seal
func (g *Gateway) Handle(r *inbound.Request) inbound.Response {
	arrived := time.Now()
	if err := g.awaitTurn(r); err != nil {
		return g.shed(r, err)
	}
	if s := g.current.Load(); s.takesForStock(r) {
		return s.serveStock(r)
	}
	request, err := g.verify(r)
	if err != nil {
		return request.paidFor(g.current.Load().answerUnverified(r, request, err))
	}
	response, fault := g.answer(r, request, arrived)
	if saysLater(fault) && g.draining.Err() == nil {
		r.Visitor.Brake()
	}
	return response
}

// answer is the only way to an upstream, for a signed request and for each call of a stock client. Every answer is sealed.
func (g *Gateway) answer(r *inbound.Request, request verified, arrived time.Time) (inbound.Response, *call.Fault) {
	c, malformed := request.snapshot.decode(request.Admitted)
	s := beginSession(r, request, c, arrived)
	if s.trail.nonce, s.trail.pass = request.nonce, request.pass; request.pass != nil {
		c.Caller = request.pass.shown.Caller // so that even a refusal is known as unsigned
	}
	answer, fault := s.wellKnown(c)
	switch {
	case request.noRoom:
		fault = faultNoMemory
	case answer != nil || fault != nil:
	case malformed != nil:
		fault = malformed
	default:
		answer, fault = serve(s, c, arrival(r))
	}
	s.trace.Stage("seal")
	response := s.sealOnceSpent(answer, fault)
	if s.reportAnswer(arrived, malformed == nil); response.Stream == nil {
		s.finish()
	}
	return request.paidFor(response), fault
}

// serve gets the answer to a well-formed call.
func serve(s *session, c *call.Call, from peer.Arrival) (*relay.Answer, *call.Fault) {
	s.trace.Stage("authorise")
	granted, fault := admit(s, c, from)
	if fault != nil {
		return nil, fault
	}
	s.trace.Stage("upstream")
	a := beginAttempt(s, granted)
	answer, fault := a.resume()
	if fault == nil && answer == nil {
		answer, fault = a.deduplicate()
	}
	if fault == nil && answer == nil {
		answer, fault = a.answerCharged()
	}
	if answer, fault = a.screen(answer, fault); fault == nil && answer.Source != nil {
		a.open(answer)
	}
	return answer, fault
}

// admit makes every check, and ends with the call's intent and nonce on disk. The upstream hears of none that it refuses.
func admit(s *session, c *call.Call, from peer.Arrival) (*grant, *call.Fault) {
	c, who, fault := identify(s, *c, from)
	if fault != nil {
		return nil, fault
	}
	if fault := chargeRate(s, who); fault != nil {
		return nil, fault
	}
	listed, fault := s.noting(classify(s.snapshot, *c, s.viewFor))
	if fault = cmp.Or(concealTool(s, who, listed), fault); fault != nil {
		return nil, fault
	}
	listed = mirrorArguments(s, listed)
	if fault := checkRegistration(who, listed.call); fault != nil {
		return nil, fault
	}
	if listed, fault = s.noting(lookUp(s, listed)); fault != nil {
		return nil, fault
	}
	if listed, fault = s.noting(classifyTasks(s.snapshot, listed)); fault != nil {
		return nil, fault
	}
	granted, fault := authorise(s, who, listed)
	if fault != nil {
		return nil, fault
	}
	for _, check := range []func(*session, *grant) *call.Fault{pinConfig, checkArguments, reserveStream, auditIntent, awaitNonce} {
		if fault := check(s, granted); fault != nil {
			return nil, fault
		}
	}
	return granted, nil
}
