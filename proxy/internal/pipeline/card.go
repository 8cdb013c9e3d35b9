package pipeline

import (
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
func (x *exchange) serveCard(rules a2a.Rules) (*relay.Answer, *call.Fault) {
	answer, fault := x.forward(x.upstreamCtx)
	switch {
	case fault != nil, answer.Status >= http.StatusBadRequest, answer.Status == http.StatusNotModified:
		return answer, fault
	case answer.Status != http.StatusOK:
		return nil, upstream.Fault(fmt.Errorf("asked for its card, the upstream answered %d", answer.Status))
	case len(answer.Body) > cards.MaxSize:
		return nil, upstream.Fault(upstream.ErrTooLarge)
	}
	c := x.call
	card, err := a2a.ReadCard(answer.Body)
	if fault := x.checkPin(rules.CardFile, card); fault != nil {
		return nil, fault
	}
	if err == nil {
		url := x.identifier.Scheme + "://" + c.Authority + strings.TrimSuffix(c.Route.Path, "/")
		err = card.Narrow(url, rules.TenantOf(c.Caller.Tenant), c.Route.Upstream.Hostname())
	}
	if err != nil {
		return nil, call.Faultf(http.StatusBadGateway, "bad_agent_card", "%v", err)
	}
	answer.Body = card.JSON()
	delete(answer.Headers, "etag")
	if rules.Tenants {
		answer.Headers["cache-control"] = "private, no-cache"
	}
	return answer, nil
}

// checkPin reads the file each time. Cards are seldom asked for, and a new pin then needs no restart.
func (x *exchange) checkPin(file string, card a2a.Card) *call.Fault {
	if file == "" {
		return nil
	}
	pins, err := cards.ReadFor(x.call.Route, file)
	if err != nil {
		return call.Unavailable("the card's pin", err)
	}
	path, _, _ := strings.Cut(x.call.Target, "?")
	if op := x.call.Operation; op.Name == a2a.GetExtendedAgentCard {
		path = cards.ExtendedPath(x.call.Route.Path, op.Tenant)
	}
	pinned, offered := cards.Digest(pins[path]), cards.Digest(card)
	if pinned != "" {
		x.cards[x.call.Route.Path].Saw(path, pinned == offered)
	}
	if pinned != "" && pinned == offered {
		return nil
	}
	fault := call.Faultf(http.StatusBadGateway, "card_changed", "the agent's card is not one that the bank has approved")
	fault.Alert, fault.Cause = true, fmt.Errorf("%s is %q, and its pin %q; see qifeng card diff", path, offered, pinned)
	return fault
}
