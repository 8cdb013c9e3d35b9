package call

import (
	"bytes"
	"cmp"
	"net/http"
	"reflect"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// Outline returns the call without its body, and without its headers but for the Origin.
// That is enough to decide it again, and is all that is kept while its stream is open.
func (c *Call) Outline() *Call {
	if c.outline {
		return c
	}
	o := &struct {
		Call
		admitted Admitted
		signed   envelope.SignedRequest
	}{*c, *c.Admitted, *c.SignedRequest}
	o.Admitted, o.admitted.SignedRequest, o.outline = &o.admitted, &o.signed, true
	o.admitted.Body, o.signed.Base, o.signed.Header = nil, nil, nil
	if origin, sent := c.Header["origin"]; sent {
		o.signed.Header = map[string]string{"origin": origin}
	}
	op := &o.Operation
	op.RPCID, op.Arguments, op.Answers, op.Content = bytes.Clone(op.RPCID), nil, nil, nil
	return &o.Call
}

// Under is Decode for a call that other routes have decoded. It has no body to read again,
// so it keeps its bound values, which hold only if it is BoundLike the original.
func (c *Call) Under(routes Routes) (*Call, *Fault) {
	again := *c.Outline()
	again.Listing, again.bound = Listing{}, nil
	if again.Route, _ = routes.Match(c.Target); again.Route == nil {
		return nil, faultNoRoute
	} else if reflect.TypeOf(again.Route.Protocol) != reflect.TypeOf(c.Route.Protocol) {
		return nil, Faultf(http.StatusNotFound, "no_route", "a route of another kind serves this path")
	}
	var fault *Fault
	if plain, ok := again.Route.Protocol.(Plain); ok { // the others decode alike on every route
		_, fault = plain.Decode(Request{Method: c.Method})
	}
	return &again, cmp.Or(fault, again.Route.checkQuery(c.Target), again.Bind(again.Route.Bind))
}

// BoundLike reports whether two calls were searched in the same places.
func (c *Call) BoundLike(other *Call) bool { return reflect.DeepEqual(c.bound, other.bound) }
