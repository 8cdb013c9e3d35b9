// Package call holds the one reading of a request, and the terms in which
// routes and protocols give it.
package call

import (
	"cmp"
	"net/http"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

// An Admitted is a request that has passed every check.
type Admitted struct {
	*envelope.SignedRequest
	// Digest stands in for the Base, which is dropped once the audit log has it.
	Digest envelope.Digest
	App    *identity.App
	Body   []byte
}

// WithHeader returns a copy that has other headers. It still names the request that was signed.
func (a *Admitted) WithHeader(header map[string]string) *Admitted {
	other := *a
	other.SignedRequest = new(*a.SignedRequest)
	other.Header = header
	return &other
}

// A Call is an authenticated request, decoded once. Later stages read it, and
// neither change it nor parse the request again.
type Call struct {
	*Admitted
	Caller    identity.Caller // once identified
	Session   string          // with the asset registry, if it names one of its caller's
	Route     *Route          // nil if none matched
	Operation Operation
	Listing   Listing // once classified

	bound   []Bindings // those with any place, that it has been held to
	outline bool
}

var faultNoRoute = Faultf(http.StatusNotFound, "no_route", "no route serves this path")

// Decode finds a request's route and operation. With a Fault it still returns
// the Call, as far as it got.
func Decode(request *Admitted, routes Routes) (*Call, *Fault) {
	route, path := routes.Match(request.Target)
	c := &Call{Admitted: request, Route: route}
	if route == nil {
		return c, faultNoRoute
	}
	var fault *Fault
	c.Operation, fault = route.Protocol.Decode(Request{request.Method, path, request.Target, request.Header, request.Body})
	if fault == nil && len(c.Operation.Tasks) > MaxTasks {
		fault = BadRequest("a request may name at most %d tasks", MaxTasks)
	}
	if fault == nil {
		fault = cmp.Or(route.checkQuery(c.Target), c.Bind(route.Bind))
	}
	return c, fault
}

// UpstreamTarget returns the path and query to forward.
func (c *Call) UpstreamTarget() string { return c.Route.upstreamTarget(c.Target) }
