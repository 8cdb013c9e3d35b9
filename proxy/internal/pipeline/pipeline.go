package pipeline

import (
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/proxy/internal/http1"
)

// handle is the pipeline: verify → decode → identify → classify → authorise → audit → deduplicate → forward → screen → seal.
func (e *snapshot) handle(r *http1.Request) {
	arrived := time.Now()
	request, err := e.admit(r)
	if now := e.current.Load(); err == nil && now != e { // a slow body must not keep an old config alive
		e, err = now, now.verifier.Readmit(request.Admitted)
	}
	if err == nil && e.mender.Seen(request.Digest) {
		err = fmt.Errorf("%w: the audit log has this request", envelope.Replayed)
	}
	if err != nil {
		if !e.serveUnsigned(r) {
			e.refuse(r, rand.Text(), err)
		}
		return
	}
	// An upstream must not act on a request whose answer could not be sealed.
	if err := e.sealer.Batcher.Ready(); errors.Is(err, hsmpool.ErrUnavailable) {
		e.refuse(r, request.Digest.String(), fmt.Errorf("%w: %w", envelope.Unavailable, err))
		return
	}

	// From here on every answer is sealed.
	c, fault := call.Decode(request.Admitted, e.routes)
	x, decoded := e.begin(r, c, request), fault == nil
	x.beginTrace(arrived)
	answer := e.metadata(c.Method, c.Authority, c.Target)
	switch {
	case request.noRoom:
		fault = faultNoMemory
	case answer != nil:
		fault = nil
	case fault == nil:
		answer, fault = x.serve()
	}
	x.trace.Stage("seal")
	if fault == nil {
		fault = x.seal(answer)
	}
	if fault != nil {
		x.sealFault(fault)
	}
	x.reportAnswer(arrived, decoded)
	if !x.streams.Load() {
		x.finish()
	}
}

// serve gets the answer to a well-formed call. The upstream hears of none that a check refuses.
func (x *exchange) serve() (*relay.Answer, *call.Fault) {
	x.trace.Stage("authorise")
	if fault := firstFault(
		x.identify, x.chargeRate, x.classify, x.authorise, x.selectGuard,
		x.checkArguments, x.pinConfig, x.reserveStream, x.auditIntent,
	); fault != nil {
		return nil, fault
	}
	x.trace.Stage("upstream")
	answer, fault := x.deduplicate()
	if fault == nil && answer == nil {
		answer, fault = x.answerCharged()
	}
	return x.screen(answer, fault)
}

func firstFault(checks ...func() *call.Fault) *call.Fault {
	for _, check := range checks {
		if fault := check(); fault != nil {
			return fault
		}
	}
	return nil
}
