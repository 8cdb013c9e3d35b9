package pipeline

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/auth/peer"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
)

// A pass is what a stock client's request has shown. It stands in for the signature of each call that the request leads to.
type pass struct {
	request *call.Call // only its line, its app, its API key's ID and its route
	shown   *access.Credentials
	arrived time.Time
}

// takesForStock is false of every request while nothing is open, and of any that has a signature, even a bad one.
func (s *snapshot) takesForStock(r *inbound.Request) bool {
	if !s.stock.open || r.Err != nil || r.Header["Bank-Signature"] != nil || strings.HasPrefix(r.Target, access.MetadataPath) {
		return false
	}
	route := s.stockRoute(r)
	return r.Header["Authorization"] != nil || route != nil && route.Open.Any()
}

// stockRoute also finds an A2A route by its path without the last slash, to which JSON-RPC clients post.
func (s *snapshot) stockRoute(r *inbound.Request) *call.Route {
	route, _ := s.config.Routes.Match(r.Target)
	if path, _, _ := strings.Cut(r.Target, "?"); route == nil && r.Method == http.MethodPost {
		route, _ = s.config.Routes.Match(path + "/")
	}
	return route
}

// apiKeyIn returns "" unless the request's credential has the form of an API key.
func apiKeyIn(header http.Header) string {
	scheme, key, _ := strings.Cut(header.Get("Authorization"), " ")
	if key = strings.TrimSpace(key); !strings.EqualFold(scheme, "Bearer") || !strings.HasPrefix(key, identity.APIKeyPrefix) {
		return ""
	}
	return key
}

// claimedApp returns whom a request says it is from, at the cost of a hash.
func (s *snapshot) claimedApp(header http.Header) (app string, apiKey envelope.KeyID) {
	key := apiKeyIn(header)
	if key == "" || header["Bank-Signature"] != nil {
		return header.Get("Bank-App-Id"), apiKey
	}
	if holder, id := s.stock.holders.Find(key, time.Now()); holder != nil {
		return holder.ID, id
	}
	return "", apiKey
}

// authenticate is verify for a stock client. No body is read, or invited, without a valid key or token.
func (s *snapshot) authenticate(r *inbound.Request) (_ *pass, refusal inbound.Response) {
	p := &pass{arrived: time.Now(), request: &call.Call{Route: s.stockRoute(r), Admitted: &call.Admitted{SignedRequest: &envelope.SignedRequest{
		Method: r.Method, Target: r.Target, Authority: envelope.Authority(r.Header.Get("Host")),
	}}}}
	challenge, err := s.fillIn(p, r)
	if err == nil {
		r.Visitor.Prove()
		return p, refusal
	}
	if r.Header["Authorization"] != nil { // without one, a client is only asking for the challenge
		r.Visitor.Disprove()
	}
	r.Visitor.Brake()
	if refusal = s.refuse(r.From, rand.Text(), err); refusal.Status == http.StatusUnauthorized {
		refusal.Header["www-authenticate"] = "Bearer"
		maps.Copy(refusal.Header, challenge)
	}
	return nil, refusal
}

// fillIn finds out who shows a pass. No error quotes a credential.
func (s *snapshot) fillIn(p *pass, r *inbound.Request) (challenge map[string]string, _ error) {
	c := p.request
	if len(r.Header["Host"]) != 1 || len(r.Header["Authorization"]) > 1 || len(r.Header["Dpop"]) > 1 {
		return nil, fmt.Errorf("%w: Host must come once, and Authorization and DPoP at most once", envelope.MalformedRequest)
	} else if !slices.Contains(s.verifier.Authorities, c.Authority) {
		return nil, fmt.Errorf("%w: this gateway is not %.100q", envelope.WrongAuthority, c.Authority)
	}
	client, err := s.channel.Peer(arrival(r))
	if err != nil {
		return refusalOf(peer.Fault(err))
	}
	c.AppID, c.KeyID = s.claimedApp(r.Header)
	if apiKeyIn(r.Header) == "" {
		c.AppID = cmp.Or(c.AppID, s.config.Partners.Pinning(client))
		c.Header = map[string]string{"authorization": r.Header.Get("Authorization"), "dpop": r.Header.Get("Dpop")}
		defer func() { c.Header = nil }()
	}
	asked := *c
	if asked.Route != nil && !asked.Route.Open.Any() { // a challenge would show that it exists
		asked.Route = nil
	}
	if c.App = s.config.Apps[c.AppID]; c.App == nil || c.Header != nil && (c.Header["authorization"] == "" || s.config.Partners[c.AppID].Issuer == nil) {
		if len(s.issuers) > 0 {
			challenge = s.identifier.Challenge(&asked, nil).Headers
		}
		return challenge, fmt.Errorf("%w: this needs a valid API key as Authorization: Bearer, or a token with its app's Bank-App-Id or client certificate", envelope.UnknownKey)
	}
	var fault *call.Fault
	if p.shown, fault = s.identifier.IdentifyUnsigned(s.cutOff, asked, client); fault != nil {
		return refusalOf(fault)
	}
	return nil, nil
}

// refusalOf puts a fault in the terms of a request that is not verified.
func refusalOf(fault *call.Fault) (challenge map[string]string, _ error) {
	if fault.Status >= http.StatusInternalServerError {
		return nil, fmt.Errorf("%w: %s: %w", envelope.Unavailable, fault.Message, fault.Cause)
	}
	return fault.Headers, fmt.Errorf("%w: %s", envelope.UnknownKey, fault.Message)
}

// credentials returns what the call's request showed, under the config in force.
func (s *session) credentials(c *call.Call, client peer.Peer) (*access.Credentials, *call.Fault) {
	if p := s.trail.pass; p != nil {
		return s.identifier.IdentifyAgain(s.ctx, c, client, p.shown, s.config.Apps)
	}
	return s.identifier.Identify(s.ctx, c, client)
}
