package adapter

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2arpc"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// translateA2A makes what a client asks for as a request of HTTP+JSON 1.0. That goes
// through the adapter like any other, so every check applies to it, and it is resumed.
func (x *exchange) translateA2A(r call.Request) (*http.Response, error) {
	if a2arpc.IsCall(r) {
		return x.serveRPC(r)
	}
	if version := a2a.Minor(r.Header[a2a.VersionHeader]); r.Path == call.CardPath && (version == "" || version == a2a.OlderVersion) {
		return x.serveCardOfBothVersions(r)
	}
	if target := a2a.Signable(x.route.Path, r.Target); target != r.Target {
		return x.RoundTrip(x.restated(r.Method, target, r.Body))
	}
	return nil, nil
}

// restated returns the agent's request with another method, target and body. The target is well formed.
func (x *exchange) restated(method, target string, body []byte) *http.Request {
	request := x.request.Clone(x.ctx)
	request.Method, request.Body = method, io.NopCloser(bytes.NewReader(body))
	request.URL.RawPath, request.URL.RawQuery, _ = strings.Cut(target, "?")
	request.URL.Path, _ = url.PathUnescape(request.URL.RawPath)
	return request
}

func (x *exchange) serveRPC(r call.Request) (*http.Response, error) {
	c, refusal := a2arpc.ReadCall(x.route.Path, r)
	if refusal != nil {
		return x.respondRPC(c, http.StatusOK, http.Header{}, c.Refuse(refusal), false), nil
	}
	x.translateFrom(&origin{version: c.Version, callID: string(c.ID()), asked: x.askedIf(true, r)})
	request := x.restated(c.Method, c.Target, c.Body)
	request.Header.Set(a2a.VersionHeader, a2a.Version)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Del(a2arpc.Older.ExtensionsHeader)
	if extensions := cmp.Or(r.Header[c.ExtensionsHeader], r.Header[a2a.ExtensionsHeader]); extensions != "" {
		request.Header.Set(a2a.ExtensionsHeader, extensions)
	}
	response, err := x.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if extensions := response.Header.Get(a2a.ExtensionsHeader); extensions != "" {
		response.Header.Set(c.ExtensionsHeader, extensions)
	}
	if response.Request = x.request; response.ContentLength < 0 {
		response.Body = rpcStream{c.ClientStream(response.Body), closer(x.cancel)}
		return response, nil
	}
	body, _ := io.ReadAll(response.Body) // it is in memory
	if c.Dialect == a2arpc.Older && c.Operation == a2a.GetExtendedAgentCard && response.StatusCode == http.StatusOK {
		body = withOlderForm(body)
	}
	body, succeeded := c.Response(response.StatusCode, body)
	return x.respondRPC(c, response.StatusCode, response.Header, body, succeeded), nil
}

// respondRPC gives an error status 200, since clients take any other for a fault of the
// transport, and read no further. A challenge and a rate limit are just that.
func (x *exchange) respondRPC(c *a2arpc.Call, status int, header http.Header, body []byte, succeeded bool) *http.Response {
	header.Del("Etag")
	header.Set("Content-Type", "application/json")
	if status != http.StatusUnauthorized && status != http.StatusTooManyRequests {
		if status = http.StatusOK; c.Streams() && (succeeded || c.Dialect == a2arpc.Older) {
			header.Set("Content-Type", sse.MediaType)
			body = a2arpc.AsStream(body, succeeded)
		}
	}
	response := x.whole(status, nil, body)
	response.Header = header
	return response
}

// An rpcStream is a verified stream, as a JSON-RPC client reads it.
type rpcStream struct {
	*a2arpc.Stream
	closer
}

// match also finds an A2A route by its path without the last slash, to which JSON-RPC clients post.
func (a *Adapter) match(request *http.Request) (*call.Route, string) {
	route, path := a.routes.Match(request.URL.RequestURI())
	if request.Method != http.MethodPost || route != nil {
		return route, path
	}
	if route, path = a.routes.Match(request.URL.EscapedPath() + "/"); !a.bindings[route].hasTasks {
		return nil, ""
	}
	return route, path
}
