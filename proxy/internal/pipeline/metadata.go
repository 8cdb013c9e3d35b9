package pipeline

import (
	"net/http"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/access"
	"github.com/qifeng-gateway/qifeng/internal/auth/oauth"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/proxy/internal/http1"
)

// metadata returns the RFC 9728 document of the gateway or of a route, if that is what is asked for.
func (e *snapshot) metadata(method, authority, target string) *relay.Answer {
	path, asked := strings.CutPrefix(target, access.MetadataPath)
	isRoute := func(r *call.Route) bool { return strings.TrimSuffix(r.Path, "/") == path }
	if !asked || method != http.MethodGet || len(e.issuers) == 0 || path != "" && !slices.ContainsFunc(e.routes, isRoute) {
		return nil
	}
	body := oauth.Metadata(e.identifier.Scheme+"://"+authority+path, e.issuers)
	return &relay.Answer{Status: http.StatusOK, Headers: map[string]string{"content-type": "application/json"}, Body: body}
}

// serveUnsigned gives the metadata to an OAuth client, which cannot sign. Nothing else is public.
func (e *snapshot) serveUnsigned(r *http1.Request) (served bool) {
	authority := envelope.Authority(string(r.Header.Host()))
	if r.Err != nil || len(r.Header.Peek("Bank-Signature")) > 0 || !slices.Contains(e.verifier.Authorities, authority) {
		return false
	}
	answer := e.metadata(string(r.Header.Method()), authority, string(r.Header.RequestURI()))
	if answer != nil {
		r.Response.Header.SetContentType(answer.Headers["content-type"])
		r.Response.SetBodyRaw(answer.Body)
	}
	return answer != nil
}
