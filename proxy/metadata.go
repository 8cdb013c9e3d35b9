package proxy

import (
	"net/http"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/access"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/oauth"
	"github.com/qifeng-gateway/qifeng/internal/relay"
)

// metadata returns the RFC 9728 document of the gateway or of a route, if that is what is asked for.
func (g *gateway) metadata(method, authority, target string) *relay.Answer {
	path, asked := strings.CutPrefix(target, access.MetadataPath)
	isRoute := func(r *call.Route) bool { return strings.TrimSuffix(r.Path, "/") == path }
	if !asked || method != http.MethodGet || len(g.issuers) == 0 || path != "" && !slices.ContainsFunc(g.routes, isRoute) {
		return nil
	}
	body := oauth.Metadata(g.identifier.Scheme+"://"+authority+path, g.issuers)
	return &relay.Answer{Status: http.StatusOK, Headers: map[string]string{"content-type": "application/json"}, Body: body}
}

// serveUnsigned gives the metadata to an OAuth client, which cannot sign. Nothing else is public.
func (g *gateway) serveUnsigned(ctx *fasthttp.RequestCtx) (served bool) {
	authority := envelope.Authority(string(ctx.Request.Header.Host()))
	if len(ctx.Request.Header.Peek("Bank-Signature")) > 0 || !slices.Contains(g.verifier.Authorities, authority) {
		return false
	}
	answer := g.metadata(string(ctx.Method()), authority, string(ctx.Request.Header.RequestURI()))
	if answer != nil {
		ctx.SetConnectionClose() // a body, if there is one, was not read
		ctx.Success(answer.Headers["content-type"], answer.Body)
	}
	return answer != nil
}
