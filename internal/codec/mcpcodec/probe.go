package mcpcodec

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

// A verdict that the server is not older is tested again after maxVerdictAge, or after minVerdictAge
// if the server turns a call away. One that it is older is tested by each handshake.
const (
	minVerdictAge = time.Second
	maxVerdictAge = time.Minute
)

// A verdict says whether the server needs translation.
type verdict struct {
	older bool
	at    time.Time
}

func (v *verdict) holds() bool { return v != nil && (v.older || time.Since(v.at) < maxVerdictAge) }

// An unclear is a probe that the server refused for reasons of its own, such as load or the caller.
type unclear struct{ error }

// judge returns no verdict if the probe was unclear. The call then goes as it is, and gets the server's own answer.
func (s *server) judge(ctx context.Context, request *upstream.Request, deadline time.Time) (*verdict, error) {
	known := s.verdict.Load()
	if known.holds() || known != nil && len(s.probing) > 0 {
		return known, nil
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if retry.Send(ctx, s.probing, struct{}{}) != nil {
		return nil, ctx.Err()
	}
	defer func() { <-s.probing }()
	if known = s.verdict.Load(); known.holds() {
		return known, nil
	}
	revision, err := s.probe(ctx, request)
	if known = nil; err == nil {
		known = &verdict{older: revision != mcp.Revision, at: time.Now()}
	} else if errors.As(err, new(unclear)) {
		err = nil
	}
	s.verdict.Store(known)
	return known, err
}

// Discover implements upstream.Codec.
func (c *Codec) Discover(ctx context.Context) (string, error) {
	revision, err := c.server.probe(ctx, new(upstream.Request))
	return "MCP " + revision, err
}

// probe asks the newest revision's way, and then the older ones'. It speaks for a request's
// caller, whom the server may require, and who will need the session. ctx has a deadline.
func (s *server) probe(ctx context.Context, request *upstream.Request) (revision string, _ error) {
	deadline, _ := ctx.Deadline()
	header, body := mcp.DiscoverRequest()
	asking := s.ownRequest(request.Caller, callersHeader(request), http.MethodPost, body)
	maps.Copy(asking.Header, header)
	response, err := s.client().Send(ctx, asking, deadline)
	if err != nil {
		return "", err
	}
	answer, _ := response.Answer() // an older server may make anything of it
	offered := mcp.Offered(answer)
	if slices.Contains(offered, mcp.Revision) {
		return mcp.Revision, nil
	} else if isBusy(response.Status) { // a server of both kinds would be taken for an older one, for good
		return "", unclear{fmt.Errorf("the upstream answered %s with status %d", mcp.Discover, response.Status)}
	}

	own, err := s.acquire(ctx, request, mcp.ReadOutbound(request.Body).Abilities, deadline)
	if err == nil {
		defer own.release()
		return own.revision, nil
	}
	refused, answered := errors.AsType[*refusal](err)
	switch {
	case !answered:
		return "", err
	case len(offered)+len(refused.offered) > 0 && !slices.Contains(refused.offered, mcp.Revision):
		return "", speaks(fmt.Sprintf("MCP %.100q", slices.Compact(slices.Sorted(slices.Values(append(offered, refused.offered...))))))
	case refused.foreign && response.Status == http.StatusOK && !mcp.HasResult(answer):
		return "", &upstream.Unservable{Absent: true, Reason: "the upstream speaks JSON-RPC without MCP's methods; set the route's upstream to an endpoint that speaks " + mcp.Served}
	case isAbsence(response.Status) && isAbsence(refused.status) && !mcp.ReadInbound(answer).Dispatched():
		return "", s.explainAbsence(ctx, asking, refused.status)
	}
	return "", unclear{fmt.Errorf("the upstream answered %s with status %d, and %w", mcp.Discover, response.Status, refused)}
}

func isBusy(status int) bool {
	return status == http.StatusTooManyRequests || status >= http.StatusBadGateway
}

func isAbsence(status int) bool {
	return status == http.StatusNotFound || status == http.StatusMethodNotAllowed
}

func speaks(what string) error {
	return &upstream.Unservable{Reason: "the upstream speaks " + what + ", and what would work is " + mcp.Served}
}

// explainAbsence looks for the one other transport that MCP has had over HTTP, which begins with a GET.
func (s *server) explainAbsence(ctx context.Context, asked *upstream.Request, status int) error {
	deadline, _ := ctx.Deadline()
	if response, err := s.client().Send(ctx, asked.With(http.MethodGet, asked.Target, nil), deadline); err == nil {
		if response.Close(); response.IsStream() {
			return speaks("MCP's old HTTP+SSE transport")
		}
	}
	return &upstream.Unservable{Absent: true, Reason: fmt.Sprintf(
		"the upstream answers MCP requests with status %d; set the route's upstream to an endpoint that speaks %s", status, mcp.Served)}
}
