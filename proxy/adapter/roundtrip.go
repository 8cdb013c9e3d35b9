package adapter

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/a2a"
	"github.com/qifeng-gateway/qifeng/internal/call"
	"github.com/qifeng-gateway/qifeng/internal/plain"
)

// An exchange is one request of an agent, and its answer.
type exchange struct {
	*Adapter
	request   *http.Request
	route     *call.Route
	operation call.Operation
	verifier  envelope.Verifier
}

// RoundTrip signs a request and verifies its answer. What fails comes back as
// the protocol's own error, or on a plain stream as an error from Read.
func (a *Adapter) RoundTrip(request *http.Request) (*http.Response, error) {
	route, path := a.routes.Match(request.URL.RequestURI())
	if route == nil {
		route = &call.Route{Protocol: plain.Protocol{}}
	}
	x := &exchange{Adapter: a, request: request, route: route}

	var response *http.Response
	body, err := x.readBody()
	if err == nil {
		// Whether the operation may pass is for the gateway to say, under seal.
		x.operation, _ = route.Protocol.Decode(call.Request{Method: cmp.Or(request.Method, http.MethodGet), Path: path, Body: body})
		response, err = x.do(body)
	}
	if err == nil {
		return response, nil
	}
	if request.Context().Err() != nil {
		return nil, context.Cause(request.Context())
	}
	fault := x.report(err)
	return x.whole(fault.Status, map[string]string{"content-type": "application/json"}, route.Protocol.ErrorBody(x.operation, fault)), nil
}

func (x *exchange) readBody() ([]byte, error) {
	if x.request.Body == nil {
		return nil, nil
	}
	defer func() { _ = x.request.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(x.request.Body, int64(x.config.MaxRequestBody)+1))
	if err != nil {
		return nil, ownFault(http.StatusBadRequest, call.CodeBadRequest, "reading the request: %v", err)
	}
	if len(body) > x.config.MaxRequestBody {
		return nil, ownFault(http.StatusRequestEntityTooLarge, "too_large", "the request body is over %d bytes", x.config.MaxRequestBody)
	}
	return body, nil
}

func (x *exchange) do(body []byte) (*http.Response, error) {
	outgoing, err := x.sign(body)
	if err != nil {
		return nil, err
	}
	answer, err := send(x.config.Transport, outgoing, x.config.MaxSilence)
	if err != nil {
		return nil, unreachable(err)
	}
	mediaType, _, _ := mime.ParseMediaType(answer.Header.Get("Content-Type"))
	switch {
	case answer.Header.Get(envelope.HeaderHead) != "":
		return x.verifyWhole(answer)
	case answer.StatusCode == http.StatusOK && mediaType == sse.MediaType && !x.asksForCard():
		return x.verifyStream(answer)
	}
	_ = answer.Body.Close()
	return nil, unsealed(answer)
}

// sign returns the request for the gateway, and notes what its answer must satisfy.
func (x *exchange) sign(body []byte) (*http.Request, error) {
	in, header := x.request, http.Header{}
	for name, values := range x.request.Header {
		header[http.CanonicalHeaderKey(name)] = append(header[http.CanonicalHeaderKey(name)], values...)
	}
	header.Set("Host", x.gateway.Host)
	header.Del("Connection") // of the agent's own hop
	unsigned := envelope.Request{Method: cmp.Or(in.Method, http.MethodGet), Target: in.URL.RequestURI(), Header: header}
	signed, err := envelope.SignRequest(unsigned, body, x.config.AppID, x.config.Signer, x.signHeaders...)
	if errors.Is(err, envelope.MalformedRequest) {
		return nil, ownFault(http.StatusBadRequest, call.CodeBadRequest, "this request cannot be signed: %v", err)
	} else if err != nil {
		return nil, ownFault(http.StatusServiceUnavailable, "signer_unavailable", "%v", err)
	}

	x.verifier = envelope.Verifier{
		Keys:              x.keys,
		AppID:             signed.AppID,
		RequestDigest:     new(signed.Digest()),
		Decrypter:         x.config.Decrypter,
		RequireEncryption: x.config.RequireEncryption,
	}
	if _, isA2A := x.route.Protocol.(a2a.Protocol); isA2A {
		x.verifier.TaskID = x.operation.Resource
	}
	if x.operation.Name == a2a.SubscribeToTask {
		cursor, _ := envelope.ParseCursor(signed.Header["last-event-id"]) // the gateway refuses a bad one
		x.verifier.ResumeAfter = cursor.Seq
	}

	out, err := http.NewRequestWithContext(in.Context(), signed.Method, x.gateway.Scheme+"://"+x.gateway.Host+signed.Target, nil)
	if err != nil {
		return nil, ownFault(http.StatusBadRequest, call.CodeBadRequest, "the target is not a URL")
	}
	// Set this way, even an empty body stops net/http from sending the request twice.
	out.Body, out.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	for _, name := range []string{"Traceparent", "Tracestate"} {
		if values := header[name]; values != nil {
			out.Header[name] = values
		}
	}
	for name, value := range signed.Header {
		out.Header.Set(name, value)
	}
	return out, nil
}

func (x *exchange) verifyWhole(answer *http.Response) (*http.Response, error) {
	received, err := io.ReadAll(io.LimitReader(answer.Body, envelope.MaxBody+1))
	_ = answer.Body.Close()
	if err != nil {
		return nil, fmt.Errorf("%w: the answer is cut: %w", envelope.ErrTruncated, err)
	}
	head, body, err := x.verifier.Response(&envelope.Response{
		Status: answer.StatusCode,
		Head:   strings.Join(answer.Header.Values(envelope.HeaderHead), ","),
		Seal:   strings.Join(answer.Header.Values(envelope.HeaderSeal), ","),
		Body:   received,
	})
	if err != nil {
		return nil, err
	}
	if x.asksForCard() && head.Status/100 == 2 {
		base := x.request.URL.Scheme + "://" + x.request.URL.Host + strings.TrimSuffix(x.route.Path, "/")
		if body, err = a2a.RepointCard(body, base); err != nil {
			return nil, ownFault(http.StatusBadGateway, "bad_agent_card", "%v", err)
		}
		delete(head.Headers, "etag")
	}
	return x.whole(head.Status, head.Headers, body), nil
}

func (x *exchange) asksForCard() bool {
	return x.operation.Name == a2a.GetAgentCard || x.operation.Name == a2a.GetExtendedAgentCard
}

func (x *exchange) whole(status int, headers map[string]string, body []byte) *http.Response {
	return x.response(status, headers, io.NopCloser(bytes.NewReader(body)), len(body))
}

func (x *exchange) response(status int, headers map[string]string, body io.ReadCloser, length int) *http.Response {
	response := &http.Response{
		Status:     strconv.Itoa(status) + " " + http.StatusText(status),
		StatusCode: status,
		Proto:      "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:        make(http.Header, len(headers)),
		Body:          body,
		ContentLength: int64(length),
		Request:       x.request,
	}
	for name, value := range headers {
		response.Header.Set(name, value)
	}
	return response
}
