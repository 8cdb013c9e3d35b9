package a2acodec

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// noTask has the form of a UUID, since some servers parse an ID before they look for it.
const noTask = "00000000-0000-4000-8000-000000000000"

var saysNoTask = regexp.MustCompile(`(?i)task.?not.?found`)

// An echo is how an endpoint answers when it is asked for a task that does not exist.
type echo struct {
	status int
	err    error
	// confirmed says that an agent of that binding answered, and absent that none is there.
	confirmed, absent bool
}

func (c *Codec) probe(ctx context.Context, at endpoint, cause *upstream.Request, deadline time.Time) echo {
	below := c.base
	if cause.Caller != nil && a2a.ValidTenant(cause.Caller.Tenant) {
		below = a2a.Below(below, c.rules.TenantOf(cause.Caller.Tenant))
	}
	response, missed, err := c.call(ctx, at, inquiry(cause, a2a.TaskPath(below, noTask)), deadline)
	var body []byte
	if err == nil {
		body, err = load(response)
	}
	if err != nil {
		return echo{status: http.StatusOK, err: err, absent: missed || errors.Is(err, errStreamed)}
	}
	e := echo{status: response.Status}
	switch {
	case missed, jsonscan.Get(body, "jsonrpc") != nil: // a JSON-RPC server that takes every path
		e.absent = true
	case saysNoTask.Match(body), a2a.StateOf(body) != 0:
		e.confirmed = true
	case at.Binding != a2a.REST: // any other error of JSON-RPC has been given details
		e.confirmed = jsonscan.Get(body, "error", "details") != nil
	default:
		e.absent = isAbsence(e.status) && jsonscan.Get(body, "error", "code") == nil
	}
	return e
}

// Discover implements upstream.Codec.
func (c *Codec) Discover(ctx context.Context) (string, error) {
	deadline, _ := ctx.Deadline()
	nobody := new(upstream.Request)
	card := c.decidingCard(ctx, nobody, deadline)
	if card.err != nil && card.hidden {
		return "", card.err
	}
	s := c.survey(ctx, nobody, card, nil, deadline)
	if s.unservable != nil {
		return "", s.unservable
	}
	switch e := c.probe(ctx, s.endpoint, nobody, deadline); {
	case e.confirmed:
		return s.String(), nil
	case e.err != nil && !e.absent:
		return "", e.err
	case s.offered == nil && !isRefusal(e.status):
		return "", c.explainAbsence(ctx, e.status, deadline)
	case e.absent && (s.Binding != a2a.REST || !c.showsOtherSign(ctx, s.endpoint, deadline)):
		return "", &upstream.Unservable{Reason: fmt.Sprintf(
			"the agent's card offers %v, and no such agent answers at the card's path or at %s; correct the card's URL or the route's upstream", s.Binding, c.base)}
	case e.status >= http.StatusInternalServerError:
		return "", fmt.Errorf("asked for an unknown task in %v, the upstream answers with status %d", s.endpoint, e.status)
	case s.offered == nil:
		return fmt.Sprintf("HTTP, shows no agent card, and refuses the gateway's own call with status %d", e.status), nil
	default:
		return fmt.Sprintf("%v by its card, and answers the gateway's own call with status %d", s.endpoint, e.status), nil
	}
}

// showsOtherSign looks for an agent of HTTP+JSON that answers an unknown task with a bare 404. One with tenants may serve nothing outside them.
func (c *Codec) showsOtherSign(ctx context.Context, at endpoint, deadline time.Time) bool {
	answers := func(target string, status int) bool {
		response, _, err := c.call(ctx, at, inquiry(new(upstream.Request), c.base+target), deadline)
		if err != nil {
			return false
		}
		body, _ := load(response)
		return response.Status == status && jsonscan.Get(body, "jsonrpc") == nil
	}
	return c.rules.Tenants || answers("message:send", http.StatusMethodNotAllowed) || answers("tasks?pageSize=1", http.StatusOK)
}

// explainAbsence looks for the card of an agent from before 0.3.
func (c *Codec) explainAbsence(ctx context.Context, status int, deadline time.Time) error {
	for _, path := range []string{c.base + call.OlderCardPath[1:], call.OlderCardPath} {
		if c.look(ctx, inquiry(new(upstream.Request), path), deadline).interfaces != nil {
			return errors.New("the agent has its card only at " + path + ", as in A2A 0.2; it must have one at " + cardAt(c.base) + " that offers " + a2a.WhatWorks)
		}
	}
	return &upstream.Unservable{Absent: true, Reason: fmt.Sprintf(
		"the upstream has no card for an agent at %s, and answers a call of HTTP+JSON there with status %d; set the route's upstream to an agent whose card offers %s",
		c.base, status, a2a.WhatWorks)}
}
