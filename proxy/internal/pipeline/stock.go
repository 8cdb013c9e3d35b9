package pipeline

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/auth/limits"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/proxy/adapter"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
	"github.com/qifeng-gateway/qifeng/proxy/internal/stock"
)

// stockTerms are what a config says of stock clients.
type stockTerms struct {
	open    bool // anything is
	holders identity.KeyHolders
	shape   stock.Shape
}

func newStockTerms(cfg *live.Gateway) *stockTerms {
	t := &stockTerms{holders: cfg.Apps.KeyHolders(), shape: stock.Shape{MaxBody: int(cfg.Limits.RequestBody)}}
	for _, r := range cfg.Routes {
		t.shape.Routes = append(t.shape.Routes, adapter.Route{Path: r.Path, Kind: adapter.Kind(cfg.AddressOf(r).Kind), RootCard: r.RootCard})
		if r.Open.Any() {
			t.open, t.shape.Headers = true, append(t.shape.Headers, r.RequestHeaders...)
		}
	}
	return t
}

func bankKeys(cfg *live.Gateway) (keys []*envelope.PublicKey) {
	for _, key := range cfg.Signing.Keys {
		keys = append(keys, key.Public)
	}
	return keys
}

// trustingKeys loads the next config, and has the stock clients' adapters take the seals of its keys.
func (g *Gateway) trustingKeys(next func(*live.Gateway) (*live.Gateway, error), running *live.Gateway) (cfg *live.Gateway, err error) {
	g.adapters.Trust(func() []*envelope.PublicKey {
		if cfg, err = next(running); err != nil {
			return nil
		}
		return bankKeys(cfg)
	})
	return cfg, err
}

// serveStock answers a request that has an API key or a token in place of a signature. It lets nothing
// through: an adapter turns the request into calls, and each of those begins again at Gateway.answer.
func (s *snapshot) serveStock(r *inbound.Request) inbound.Response {
	p, refusal := s.authenticate(r)
	if p == nil {
		return refusal
	}
	hold := s.memory.Open(p.request.AppID)
	response, fault := s.visit(r, p, hold)
	if fault != nil {
		response = s.turnAway(r, p, fault)
	}
	if response.Done = hold.Release; response.Header["retry-after"] != "" && s.draining.Err() == nil {
		r.Visitor.Brake()
	}
	return response
}

func (s *snapshot) visit(r *inbound.Request, p *pass, hold *memory.Hold) (inbound.Response, *call.Fault) {
	g, caller := s.Gateway, &p.shown.Caller
	if err := g.reauthorizer.Check(caller, ""); err != nil {
		return inbound.Response{}, s.revocationFault(p.request, err)
	} else if route := p.request.Route; route == nil || !route.Open.Any() {
		return inbound.Response{}, call.FaultNotOpen
	} else if err := g.sealer.Batcher.Ready(); err != nil {
		return inbound.Response{}, call.Unavailable("the signer", err)
	}
	body, fault := s.readStockBody(r, hold)
	if fault != nil {
		return inbound.Response{}, fault
	}
	scopes := s.identifier.Partners.Scopes(caller)
	response, err := g.adapters.Serve(g.cutOff, &s.stock.shape, stock.Request{
		Request: r, Caller: caller.Principal, Scheme: s.identifier.Scheme, Body: body, Hold: hold, KeepAlive: g.limits.KeepAlive.Duration,
		Call:    func(r *inbound.Request, c *call.Admitted) inbound.Response { return g.answerStock(r, c, p) },
		Allowed: func() bool { return g.stillAllows(p) },
		Charge:  func() error { return g.limiter.Spend(g.cutOff, scopes) },
	})
	switch {
	case errors.As(err, new(*limits.Exceeded)):
		return response, limitFault(err)
	case errors.Is(err, envelope.MalformedRequest):
		return response, call.BadRequest("%v", err)
	case err != nil:
		return response, call.Unavailable("the gateway", err)
	}
	return response, nil
}

// readStockBody reads one for which the app has room.
func (s *snapshot) readStockBody(r *inbound.Request, hold *memory.Hold) ([]byte, *call.Fault) {
	paid, limit := max(r.Length, 0), int(s.limits.RequestBody)
	tooLarge := call.Faultf(http.StatusRequestEntityTooLarge, string(envelope.RequestTooLarge), "the body is over %d bytes", limit)
	if paid > limit {
		return nil, tooLarge
	} else if hold.Try(stock.Memory+memory.BodyCopies*paid) != nil || r.Visitor.LeaveFor(hold) != nil {
		return nil, faultNoMemory
	}
	body, err := io.ReadAll(io.LimitReader(memory.Metered(r.Body, paid, hold.Try), int64(limit)+1))
	switch {
	case errors.Is(err, memory.ErrFull):
		return nil, faultNoMemory
	case err != nil:
		return nil, call.BadRequest("the body is cut or malformed, or was not sent within %s", s.limits.RequestTimeout)
	case len(body) > limit:
		return nil, tooLarge
	}
	return body, nil
}

// answerStock does for one call what verify does, but for the signature and the nonce.
func (g *Gateway) answerStock(r *inbound.Request, c *call.Admitted, p *pass) inbound.Response {
	s, arrived := g.current.Load(), time.Now()
	c.KeyID = p.request.KeyID
	c.App = cmp.Or(s.config.Apps[c.AppID], p.request.App)
	request := verified{Admitted: c, snapshot: s, pass: p, hold: g.memory.Open(c.AppID)}
	request.noRoom = request.hold.Try(config.CallMemory+memory.BodyCopies*len(c.Body)) != nil
	if err := g.sealer.Batcher.Ready(); errors.Is(err, hsmpool.ErrUnavailable) {
		return request.paidFor(s.refuse(r.From, c.Digest.String(), fmt.Errorf("%w: %w", envelope.Unavailable, err)))
	} else if !slices.Contains(s.verifier.Authorities, c.Authority) {
		return request.paidFor(s.refuse(r.From, c.Digest.String(), envelope.WrongAuthority))
	}
	response, _ := g.answer(r, request, arrived)
	return response
}

// stillAllows is for a stream that has no call open, and so no watch, as it waits for its client's input.
func (g *Gateway) stillAllows(p *pass) bool {
	return p.shown.Current(g.current.Load().config.Apps, p.request) && g.reauthorizer.Check(&p.shown.Caller, "") == nil
}

// turnAway refuses a known caller's request as a whole, which has led to no call.
func (s *snapshot) turnAway(r *inbound.Request, p *pass, fault *call.Fault) inbound.Response {
	entry, protocol, named := audit.CallBy(&p.shown.Caller), call.Protocol(call.Plain{}), *fault
	named.RequestID = fmt.Sprintf("%x", sm3.Sum([]byte(rand.Text())))
	if route := p.request.Route; route != nil {
		if entry.Route = route.Path; route.Open.Any() { // any other's protocol would show that it exists
			protocol = route.Protocol
		}
	}
	entry.Request, entry.Resources = named.RequestID, resourcesOf("path", audit.Locator(r.Target))
	s.audit.RefuseUnmetered(entry, audit.Outcome{Status: fault.Status, Code: fault.Code, Detail: fault.Message})
	s.monitor.Answered(entry.App, entry.Route, fault.Status, fault.Code, time.Since(p.arrived))
	s.log.Info("answered with an error", "request", entry.Request, "app", entry.App, "status", fault.Status, "code", fault.Code, "error", fault.Cause)

	header := transportHeader("application/json")
	if maps.Copy(header, fault.Headers); !saysLater(fault) { // those are braked with all that say so
		r.Visitor.Brake()
	}
	return inbound.Response{Status: fault.Status, Header: header, Body: protocol.ErrorBody(call.Operation{}, &named)}
}
