// Package call holds the one reading of a request, and the terms in which
// routes and protocols give it.
package call

import (
	"net/http"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/admission"
	"github.com/qifeng-gateway/qifeng/internal/identity"
)

// A Call is an authenticated request, decoded once. Later stages read it, and
// neither change it nor parse the request again.
type Call struct {
	*admission.Admitted
	Caller    identity.Caller // once identified
	Route     *Route          // nil if none matched
	Operation Operation
	Listing   Listing // once classified
}

// Decode finds a request's route and operation. With a Fault it still returns
// the Call, as far as it got.
func Decode(request *admission.Admitted, routes Routes) (*Call, *Fault) {
	route, path := routes.Match(request.Target)
	c := &Call{Admitted: request, Route: route}
	if route == nil {
		return c, Faultf(http.StatusNotFound, "no_route", "no route serves this path")
	}
	var fault *Fault
	c.Operation, fault = route.Protocol.Decode(Request{request.Method, path, request.Target, request.Header, request.Body})
	if fault == nil && len(c.Operation.Tasks) > MaxTasks {
		fault = BadRequest("a request may name at most %d tasks", MaxTasks)
	}
	if fault == nil {
		fault = c.Bind(route.Bind)
	}
	return c, fault
}

// UpstreamTarget returns the path and query to forward.
func (c *Call) UpstreamTarget() string { return c.Route.upstreamTarget(c.Target) }

// UpstreamHeader returns the headers to forward, all of which were signed.
func (c *Call) UpstreamHeader() map[string]string {
	header := make(map[string]string, len(c.Header))
	for name, value := range c.Header {
		if !staysHere(name) {
			header[name] = value
		}
	}
	return header
}

// staysHere names the headers that are meant for the gateway, or with which a
// caller could pose as someone, or ask for something, other than was checked.
func staysHere(name string) bool {
	switch name = strings.ReplaceAll(name, "_", "-"); name { // CGI-style servers read both alike
	case "host", "authorization", "dpop", "cookie", "accept-encoding", "expect", "forwarded", "x-real-ip", "mcp-session-id",
		"x-client-certificate", "x-terminator-secret", "client-cert", "client-cert-chain",
		"x-http-method", "x-http-method-override", "x-method-override", "x-original-url", "x-rewrite-url":
		return true
	}
	return strings.HasPrefix(name, "bank-") || strings.HasPrefix(name, "qifeng-") || strings.HasPrefix(name, "x-forwarded-")
}
