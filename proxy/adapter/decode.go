package adapter

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/partner/callers"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
)

var noRoute = &call.Route{Protocol: call.Plain{}}

// serve reads the agent's request, and holds a listed caller to its operations.
// Without a list, whether it may pass is for the gateway to say, under seal.
func (x *exchange) serve(path string) (*http.Response, error) {
	if x.request.Body != nil {
		defer func() { _ = x.request.Body.Close() }()
	}
	if x.caller == callers.Stranger {
		return nil, ownFault(http.StatusUnauthorized, "unknown_caller",
			"the adapter serves only its callers: use a listed user, or send a caller's token as Authorization: Bearer or in %s", callers.Header)
	}
	body, err := x.readBody()
	if err != nil {
		return nil, err
	}
	request := call.Request{Method: cmp.Or(x.request.Method, http.MethodGet), Path: path, Target: x.request.URL.RequestURI(), Header: map[string]string{}, Body: body}
	for name, values := range x.request.Header {
		request.Header[strings.ToLower(name)] = strings.Join(values, ", ")
	}
	if x.binding.translate != nil {
		if response, err := x.binding.translate(x, request); response != nil || err != nil {
			return response, err
		}
	}
	var fault *call.Fault
	x.operation, fault = x.route.Protocol.Decode(request)

	switch {
	case x.caller == nil:
	case x.route == noRoute:
		return nil, ownFault(http.StatusNotFound, "no_route", "no route of the adapter serves this path")
	case fault != nil:
		return nil, faultError{fault}
	case !x.permitted():
		return nil, ownFault(http.StatusForbidden, "operation_not_listed", "this is not among the operations of the caller %s", x.caller.Name)
	}
	return x.do(body)
}

// permitted holds a call by name to the tool that it names as well, or leave to make one would be leave to call any.
func (x *exchange) permitted() bool {
	named := x.operation
	named.Resource = cmp.Or(mcp.NamedBy(&named), named.Resource)
	return x.caller.Permits.Allow(x.route.Path, x.operation) && x.caller.Permits.Allow(x.route.Path, named)
}
