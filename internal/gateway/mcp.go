package gateway

import (
	"net/http"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/mcp"
	"github.com/qifeng-gateway/qifeng/internal/relay"
)

// checkOrigin keeps web pages out of an MCP route, unless it lists them.
func (x *exchange) checkOrigin() *call.Fault {
	rules, isMCP := x.call.Route.Protocol.(mcp.Protocol)
	if origin, sent := x.call.Header["origin"]; isMCP && sent && !rules.Origins.Allow(origin) {
		return call.Faultf(http.StatusForbidden, "bad_origin", "this Origin is not among the route's origins")
	}
	return nil
}

// forwardMCP is forward, under the rules of an MCP route.
func (x *exchange) forwardMCP(rules mcp.Protocol) (*relay.Answer, *call.Fault) {
	if fault := x.takeRound(); fault != nil {
		x.intent.Withdraw()
		return nil, fault
	}
	answer, fault := x.forward()
	switch name := x.call.Operation.Name; {
	case fault != nil:
	case name == mcp.Listen && answer.Source != nil:
		answer.Source = x.listen(answer.Source, rules)
	case name == mcp.Discover && answer.Source != nil:
		answer.Source = discovery{answer.Source}
	case name == mcp.Discover:
		answer.Body = mcp.PinVersion(answer.Body)
	}
	return answer, fault
}

// A discovery is the streamed answer to server/discover.
type discovery struct{ relay.Source }

func (d discovery) Next(wait bool) (*envelope.Event, *relay.End) {
	event, end := d.Source.Next(wait)
	if event != nil {
		event.Data = mcp.PinVersion(event.Data)
	}
	return event, end
}
