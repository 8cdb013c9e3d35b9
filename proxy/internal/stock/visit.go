package stock

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
)

// Memory is what a Request takes besides its calls and its body: its goroutines, and the adapter's buffers.
const Memory = 128 << 10

var errOver = errors.New("the stock client's request is over")

// A Request is a stock client's, once it is known whose. It leads to no call, to one, or to several.
type Request struct {
	*inbound.Request
	Caller identity.Principal
	Scheme string
	Body   []byte
	// Hold pays for the adapter's copies of the answers.
	Hold *memory.Hold

	// Call takes one call through the pipeline. The request has no signature, no key ID and no App.
	Call func(*inbound.Request, *call.Admitted) inbound.Response
	// Charge pays for a request that is answered without a call, such as a ping. Its error refuses it.
	Charge func() error
	// Allowed is asked at each KeepAlive of a stream, which may be waiting for its client with no call open.
	Allowed   func() bool
	KeepAlive time.Duration
}

// A visit lasts from a Request to the end of its answer.
type visit struct {
	Request
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	calls   sync.WaitGroup // those that are open
	called  atomic.Bool
	largest int // of the answers and runs that have been paid for
}

// Serve returns the native answer. Ending ctx cuts it off.
func (all *Adapters) Serve(ctx context.Context, shape *Shape, r Request) (inbound.Response, error) {
	v := &visit{Request: r}
	translator, err := all.of(r.Caller.App, shape)
	if err != nil {
		return inbound.Response{}, err
	}
	request, err := v.native()
	if err != nil {
		return inbound.Response{}, err
	}
	v.ctx, v.cancel = context.WithCancel(context.WithValue(ctx, visitKey{}, v))
	unwatch, hold := r.Watch(v.cancel), r.Hold.Share()
	end := func() {
		v.awaitCalls()
		unwatch()
		hold.Release()
	}
	answer, err := translator.RoundTrip(request.WithContext(v.ctx))
	if err == nil && !v.called.Load() {
		err = r.Charge()
	}
	if err != nil {
		end()
		return inbound.Response{}, err
	}

	response := inbound.Response{Status: answer.StatusCode, Header: headerOf(answer)}
	if answer.ContentLength < 0 {
		response.Stream, response.Header["x-accel-buffering"] = v.stream(answer.Body, end), "no"
		return response, nil
	}
	response.Body, _ = io.ReadAll(answer.Body) // it is in memory
	end()
	return response, nil
}

// native returns the request as the client sent it, but without its credentials.
func (v *visit) native() (*http.Request, error) {
	target, err := url.ParseRequestURI(v.Target)
	if err != nil {
		return nil, fmt.Errorf("%w: the target is not a path", envelope.MalformedRequest)
	}
	header := v.Header.Clone()
	target.Scheme, target.Host = v.Scheme, header.Get("Host")
	header.Del("Authorization")
	header.Del("Dpop")
	if id := header.Get(mcp.SessionHeader); id != "" { // so that one caller cannot use or end another's
		header.Set(mcp.SessionHeader, fmt.Sprintf("%.12x%s", sm3.Sum(fmt.Appendf(nil, "%q %q", v.Caller.Tenant, v.Caller.Subject)), id))
	}
	return &http.Request{Method: v.Method, URL: target, Header: header, Body: io.NopCloser(bytes.NewReader(v.Body))}, nil
}

// headerOf keeps shared caches from serving an answer past the gateway's checks.
func headerOf(answer *http.Response) map[string]string {
	header := map[string]string{}
	for name := range answer.Header {
		header[strings.ToLower(name)] = answer.Header.Get(name)
	}
	if !strings.Contains(header["cache-control"], "no-store") {
		header["cache-control"] = "private, no-cache"
	}
	return header
}

// beginCall reports false once the visit is over. The adapter calls from goroutines of its own.
func (v *visit) beginCall() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.ctx.Err() != nil {
		return false
	}
	v.calls.Add(1)
	v.called.Store(true)
	return true
}

// awaitCalls ends those that are open, and returns once each has its outcome in the audit log.
func (v *visit) awaitCalls() {
	v.mu.Lock()
	v.cancel()
	v.mu.Unlock()
	v.calls.Wait()
}

// payFor an answer or a run is paying for the largest, since the adapter has one at a time.
func (v *visit) payFor(size int) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if size <= v.largest {
		return nil
	}
	v.largest = size
	return v.Hold.Cover(Memory + memory.BodyCopies*len(v.Body) + memory.EventCopies*size)
}
