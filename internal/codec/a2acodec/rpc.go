package a2acodec

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2arpc"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// callRPC is call for an agent that speaks JSON-RPC.
func (c *Codec) callRPC(ctx context.Context, at endpoint, request *upstream.Request, deadline time.Time) (_ *upstream.Response, missed bool, _ error) {
	op, query, err := c.read(request)
	if err != nil {
		return nil, false, notSent(err)
	}
	op.Tenant = cmp.Or(op.Tenant, at.tenant)
	dialect := a2arpc.DialectOf(at.Binding)
	body, refusal := dialect.Request(op, query, request.Body)
	if refusal = cmp.Or(refusal, dialect.CheckBound(c.client.Route.Bind, request.Body)); refusal != nil {
		return upstream.Whole(refusal.HTTP()), false, nil
	}
	if err := memory.Of(ctx).Cover(len(request.Body) + cap(body)); err != nil { // small parts grow sixfold in 0.3
		return nil, false, notSent(err)
	}

	out := request.With(http.MethodPost, at.path, body)
	out.Header[a2a.VersionHeader], out.Header["content-type"], out.Header["accept"] = at.Version, "application/json", "application/json"
	if !op.AnswersWhole {
		out.Header["accept"] = sse.MediaType + ", application/json"
	}
	delete(out.Header, a2a.ExtensionsHeader)
	delete(out.Header, a2arpc.Older.ExtensionsHeader)
	if extensions := request.Header[a2a.ExtensionsHeader]; extensions != "" {
		out.Header[dialect.ExtensionsHeader] = extensions
	}
	response, err := c.client.Send(ctx, out, deadline)
	if err != nil {
		return nil, false, err
	}
	if response.RenameHeader(dialect.ExtensionsHeader, a2a.ExtensionsHeader); response.IsStream() && !op.AnswersWhole {
		return response.WithEvents(events{response, dialect.ServerStream(response.Events(c.client.MaxEvent))}), false, nil
	}
	return c.readWhole(dialect, op.Name, response)
}

// read finds the operation of a request that the gateway has decoded, or made itself.
func (c *Codec) read(request *upstream.Request) (call.Operation, url.Values, error) {
	target := "/" + strings.TrimPrefix(request.Target, c.base)
	escaped, _, _ := strings.Cut(target, "?")
	path, _ := url.PathUnescape(escaped) // one that is malformed names no operation
	op, query, fault := a2a.ReadHead(call.Request{Method: request.Method, Path: path, Target: target, Header: request.Header})
	if fault != nil {
		return op, nil, fault
	}
	if c.rules.Tenants && op.Tenant == "" {
		op.Tenant = jsonscan.TextAt(request.Body, "tenant")
	}
	return op, query, nil
}

func (c *Codec) readWhole(dialect *a2arpc.Dialect, operation string, response *upstream.Response) (_ *upstream.Response, missed bool, _ error) {
	body, err := response.Load(c.client.MaxBody)
	if err != nil {
		return nil, false, err
	}
	result, failure, err := dialect.Result(operation, body)
	switch status := response.Status; {
	case failure != nil:
		stated, body := failure.HTTP()
		if isRefusal(status) { // which decides whether a retry is forwarded
			stated = status
		}
		return response.WithJSON(stated, body), failure.Misdirected(), nil
	case err == nil:
		return response.WithJSON(http.StatusOK, result), false, nil
	case isAbsence(status): // passed on, it would say that the task is unknown
		return nil, true, &upstream.Unservable{Reason: fmt.Sprintf(
			"the agent's card offers %v, and the upstream answers that with status %d; correct the card's URL or the route's upstream", dialect.Binding, status)}
	case status >= http.StatusBadRequest: // from what stands before the agent
		return response, false, nil
	}
	return nil, false, err
}

// events is a server's stream, translated.
type events struct {
	upstream.Body
	translated *a2arpc.Stream
}

func (e events) Read(p []byte) (int, error) { return e.translated.Read(p) }
