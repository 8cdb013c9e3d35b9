package adapter

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/partner/callers"
	"github.com/qifeng-gateway/qifeng/internal/partner/evidence"
	"github.com/qifeng-gateway/qifeng/internal/partner/tokenclient"
	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
)

// An exchange is one request of an agent, and its answer.
type exchange struct {
	*Adapter
	request   *http.Request
	caller    *callers.Caller // nil if all are served
	route     *call.Route
	binding   binding
	operation call.Operation

	ctx    context.Context // ends with the request's, or once the answer is done with
	cancel context.CancelCauseFunc

	outgoing   outgoing
	userToken  string
	token      *tokenclient.Token // of the latest try
	verifier   *envelope.Verifier // likewise
	kept       *evidence.Exchange // likewise, or nil
	translated *origin            // if it is translated, or nil
	resumption resumption
	tape       tape
}

// An answer has been verified: whole, or as far as a stream's head.
type answer struct {
	head   *envelope.Head
	body   []byte
	events *envelope.StreamReader
	sealed io.ReadCloser
}

// RoundTrip signs a request and verifies its answer. What fails comes back as
// the protocol's own error, or on a plain stream as an error from Read.
func (a *Adapter) RoundTrip(request *http.Request) (response *http.Response, err error) {
	route, path := a.match(request)
	route = cmp.Or(route, noRoute)
	defer func(began time.Time) {
		if err == nil {
			a.config.Observer.Answered(route.Path, response.StatusCode, time.Since(began))
		}
	}(time.Now())
	x := &exchange{Adapter: a, request: request, caller: callers.From(request.Context()), route: route, binding: a.bindings[route]}
	x.ctx, x.cancel = context.WithCancelCause(request.Context())

	response, err = x.serve(path)
	if err != nil || response.ContentLength >= 0 {
		x.cancel(nil)
	}
	if err == nil {
		return x.withDigest(response), nil
	}
	if request.Context().Err() != nil {
		return nil, context.Cause(request.Context())
	}
	fault := x.report(err)
	headers := map[string]string{"content-type": "application/json"}
	if fault.Status == http.StatusUnauthorized {
		headers["www-authenticate"] = "Bearer"
	}
	return x.withDigest(x.whole(fault.Status, headers, route.Protocol.ErrorBody(x.operation, fault))), nil
}

func (x *exchange) readBody() ([]byte, error) {
	if x.request.Body == nil {
		return nil, nil
	}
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
	x.outgoing = x.prepare(body)
	if err := x.takeUserToken(); err != nil {
		return nil, err
	}
	x.prepareResumption()
	got, err := x.ask()
	if wasCutOff(err) {
		got, err = x.resume(err)
	}
	if err != nil {
		return nil, err
	}
	if got.events != nil {
		return x.stream(got), nil
	}
	if err := cmp.Or(x.offerCard(got), x.checkSeals(got.body), x.holdWhole(got)); err != nil {
		return nil, err
	}
	return x.whole(got.head.Status, got.head.Headers, got.body), nil
}

// try sends the outgoing request once.
func (x *exchange) try() (*answer, error) {
	if err := x.presentToken(); err != nil {
		return nil, err
	}
	request, err := x.sign()
	if err != nil {
		return nil, err
	}
	got, err := x.answerTo(request)
	if err != nil || got.events == nil {
		x.endEvidence(err)
	}
	return got, err
}

func (x *exchange) answerTo(request *http.Request) (*answer, error) {
	response, err := send(x.latest.Load().config.Transport, request, x.config.MaxSilence)
	if err != nil {
		return nil, unreachable(err)
	}
	got := &answer{sealed: response.Body}
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	switch {
	case response.Header.Get(envelope.HeaderHead) != "":
		got.head, got.body, err = x.verifyWhole(response)
	case response.StatusCode == http.StatusOK && mediaType == sse.MediaType && !a2a.AsksForCard(x.operation):
		got.events = x.verifier.Stream(response.Body)
		if got.head, err = got.events.Head(); err == nil {
			err = x.followTape(got.head)
		}
		if err == nil {
			return got, nil
		}
	default:
		err = unsealed(response)
	}
	_ = response.Body.Close()
	return got, err
}

func (x *exchange) verifyWhole(response *http.Response) (*envelope.Head, []byte, error) {
	received, err := io.ReadAll(io.LimitReader(response.Body, envelope.MaxBody+1))
	if err != nil {
		return nil, nil, fmt.Errorf("%w: the answer is cut: %w", envelope.ErrTruncated, err)
	}
	return x.verifier.Response(&envelope.Response{
		Status: response.StatusCode,
		Head:   strings.Join(response.Header.Values(envelope.HeaderHead), ","),
		Seal:   strings.Join(response.Header.Values(envelope.HeaderSeal), ","),
		Body:   received,
	})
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
