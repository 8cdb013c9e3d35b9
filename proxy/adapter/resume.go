package adapter

import (
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/transport/secure"
)

// A stream that lasted this long had recovered, even if it was silent.
const recovered = 5 * time.Second

// resumeSpacing is the time that each stream adds to the spread of those that broke with it.
const resumeSpacing = 500 * time.Microsecond

// A resumption is where a stream stands, and how to get the rest of it.
type resumption struct {
	possible bool
	task     string
	cursor   envelope.Cursor

	backoff          retry.Backoff
	opened, deadline time.Time // no deadline while all is well
}

func (x *exchange) prepareResumption() {
	keyed := x.outgoing.header.Get(headerIdempotencyKey) != ""
	x.resumption.possible = x.askForTape(keyed) || x.config.ResumeFor > 0 && (x.operation.Name == a2a.SubscribeToTask || x.operation.Name == a2a.SendStreamingMessage && keyed)
	x.resumption.backoff = retry.Backoff{First: 50 * time.Millisecond, Last: 2 * time.Second}
}

// passed notes an event that the agent is given.
func (x *exchange) passed(event *envelope.Event) {
	if r := &x.resumption; x.tape.position.Seq > 0 {
		x.tape.position.Seq++
		r.deadline = time.Time{}
	} else if r.possible = r.possible && event.Cursor.Seq > 0; r.possible { // any other would come twice
		if r.task == "" {
			r.task = string(event.TaskID)
		}
		r.cursor, r.deadline = event.Cursor, time.Time{}
	}
}

// interrupted reports whether an error may pass. A failed check never does.
func (x *exchange) interrupted(err error) bool {
	if end, ok := errors.AsType[*envelope.EndError](err); ok {
		return end.Reason == envelope.ReasonUnavailable || end.Reason == envelope.ReasonExpired && x.tokens != nil
	}
	return errors.Is(err, envelope.ErrTruncated) || errors.Is(err, errTryLater) || hasCode(err, codeUnreachable) || hasCode(err, codeTokenUnavailable)
}

func hasCode(err error, code string) bool {
	own, ok := errors.AsType[faultError](err)
	return ok && own.Code == code
}

// wasCutOff tells a request that was lost on the way from one that found no gateway.
func wasCutOff(err error) bool {
	network, _ := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	refused := untrusted || errors.As(err, new(secure.TLCPError)) || errors.Is(err, secure.ErrProxy)
	neverConnected := refused || network != nil && (network.Op == "dial" || network.Op == "remote error") // a TLS alert
	return errors.Is(err, envelope.ErrTruncated) || hasCode(err, codeUnreachable) && !neverConnected
}

// resume asks again after an interruption, until there is an answer or time is up.
func (x *exchange) resume(cause error) (*answer, error) {
	r := &x.resumption
	if end, ok := errors.AsType[*envelope.EndError](cause); ok && end.Reason == envelope.ReasonExpired && x.tokens != nil {
		x.tokens.Drop(x.token)
	}
	if !r.possible || !x.interrupted(cause) {
		return nil, cause
	}
	if r.deadline.IsZero() || time.Since(r.opened) > recovered {
		r.deadline = time.Now().Add(x.config.ResumeFor)
		r.backoff.Reset()
		x.logger().Info("resuming a stream", "after", r.cursor.Seq, "error", cause)
	}
	if r.cursor.Seq > 0 {
		x.outgoing = x.subscription()
	} else if x.tape.position.Seq > 0 {
		x.outgoing = x.outgoing.at(x.tape.position.String())
	}
	x.resuming.Add(1)
	defer x.resuming.Add(-1)
	for r.backoff.Wait(x.ctx) && x.waitUntil(time.Now().Add(x.spread())) {
		got, err := x.ask()
		r.opened = time.Now()
		switch {
		case err != nil && x.interrupted(err):
		case err != nil || got.head.Status != http.StatusServiceUnavailable && got.head.Status != http.StatusTooManyRequests:
			return got, err
		case !x.waitUntil(retryAfter(got.head.Headers["retry-after"])):
			return nil, cause
		}
	}
	return nil, cause
}

// spread keeps streams that broke together from coming back at once, at a gateway that has only just started.
// It is nothing for a lone one, and leaves each most of the time that it has.
func (x *exchange) spread() time.Duration {
	others := time.Duration(x.resuming.Load() - 1)
	return rand.N(max(min(others*resumeSpacing, time.Until(x.resumption.deadline)/4), 1))
}

// retryAfter reads a number of seconds or a date. Anything else is in the past.
func retryAfter(value string) time.Time {
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Now().Add(time.Duration(seconds) * time.Second)
	}
	date, _ := http.ParseTime(value)
	return date
}

// waitUntil reports false, at once, if that would be too late to resume.
func (x *exchange) waitUntil(at time.Time) bool {
	if at.After(x.resumption.deadline) {
		return false
	}
	return retry.Await(x.ctx, time.After(time.Until(at)))
}

// subscription asks for what follows the cursor, with the agent's own headers.
func (x *exchange) subscription() outgoing {
	header := x.outgoing.header.Clone()
	header.Del(headerIdempotencyKey)
	header.Set(a2a.VersionHeader, a2a.Version) // the agent may have had it in the query
	header.Set("Last-Event-ID", x.resumption.cursor.String())
	return outgoing{
		method: http.MethodPost, target: a2a.TaskTarget(a2a.Below(x.route.Path, x.operation.Tenant), x.resumption.task, ":subscribe", nil),
		header: header, task: x.resumption.task, subscribes: true,
	}
}
