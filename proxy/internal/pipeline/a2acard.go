package pipeline

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/content/cards"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// serveCard gives the upstream's card if it is the pinned one, narrowed to what this caller is served.
func (a *a2aCall) serveCard() (*relay.Answer, *call.Fault) {
	answer, fault := a.forward(a.upstreamCtx)
	switch {
	case fault != nil, answer.Status >= http.StatusBadRequest, answer.Status == http.StatusNotModified:
		return answer, fault
	case answer.Status != http.StatusOK:
		return nil, upstream.Fault(fmt.Errorf("asked for its card, the upstream answered %d", answer.Status))
	case len(answer.Body) > cards.MaxSize:
		return nil, upstream.Fault(upstream.ErrTooLarge)
	}
	c := a.call
	card, err := a2a.ReadCard(answer.Body)
	if fault := a.checkPin(a.rules.CardFile, card); fault != nil {
		return nil, fault
	}
	if err == nil {
		url := a.identifier.Scheme + "://" + c.Authority + strings.TrimSuffix(c.Route.Path, "/")
		err = card.Narrow(url, a.rules.TenantOf(c.Caller.Tenant), c.Route.Upstream.Hostname())
	}
	if err != nil {
		return nil, call.Faultf(http.StatusBadGateway, "bad_agent_card", "%v", err)
	}
	answer.Body = card.JSON()
	delete(answer.Headers, "etag")
	if a.rules.Tenants {
		answer.Headers["cache-control"] = "private, no-cache"
	}
	return answer, nil
}

// checkPin reads the file each time. Cards are seldom asked for, and a new pin then needs no restart.
func (a *a2aCall) checkPin(file string, card a2a.Card) *call.Fault {
	if file == "" {
		return nil
	}
	pins, err := cards.ReadFor(a.call.Route, file)
	if err != nil {
		return call.Unavailable("the card's pin", err)
	}
	path, _, _ := strings.Cut(a.call.Target, "?")
	if op := a.call.Operation; op.Name == a2a.GetExtendedAgentCard {
		path = cards.ExtendedPath(a.call.Route.Path, op.Tenant)
	}
	pinned, offered := cards.Digest(pins[path]), cards.Digest(card)
	if pinned != "" {
		a.routes[a.call.Route.Path].cards.Saw(path, pinned == offered)
	}
	if pinned != "" && pinned == offered {
		return nil
	}
	fault := call.Faultf(http.StatusBadGateway, "card_changed", "the agent's card is not one that the bank has approved")
	fault.Alert, fault.Cause = true, fmt.Errorf("%s is %q, and its pin %q; see qifeng card diff", path, offered, pinned)
	return fault
}

// confirmCards keeps a message from an agent that is not the one that the bank approved.
func (a *a2aCall) confirmCards() *call.Fault {
	watch := a.routes[a.call.Route.Path].cards
	if watch == nil {
		return nil
	}
	switch err := watch.Check(a.upstreamCtx, a.call.Caller.Tenant); {
	case errors.Is(err, cards.ErrChanged):
		fault := call.Faultf(http.StatusBadGateway, "card_changed", "the agent's card has changed, so the message was not sent; its tasks can still be read and cancelled")
		fault.Alert, fault.Cause = true, err
		return fault
	case err != nil:
		return call.Unavailable("the check of the agent's card", err)
	}
	return nil
}
