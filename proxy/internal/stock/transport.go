package stock

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/proxy/internal/inbound"
)

// transport is an adapter's way to the pipeline.
type transport struct{}

func (transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	v := visitOf(ctx)
	c, err := v.unsigned(request)
	if err != nil {
		return nil, err
	} else if !v.beginCall() {
		return nil, errOver
	}
	response := v.Call(&inbound.Request{
		Header: v.Header, From: v.From, Certificate: v.Certificate, Protocol: v.Protocol,
		Watch: func(onGone func()) func() {
			stop := context.AfterFunc(ctx, onGone)
			return func() { stop() }
		},
	}, c)
	defer response.Done()

	sealed := &http.Response{StatusCode: response.Status, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(response.Body))}
	for name, value := range response.Header {
		sealed.Header.Set(name, value)
	}
	if response.Stream == nil {
		defer v.calls.Done()
		return sealed, v.payFor(len(response.Body))
	}
	p := newPipe(v.payFor)
	sealed.Body = p
	response.Stream(p, func(aborted error) {
		if aborted != nil && ctx.Err() == nil { // by the gateway, which would cut a partner's connection too
			v.cancel()
		}
		_ = p.Close()
		v.calls.Done()
	})
	return sealed, nil
}

// unsigned reads the adapter's request by the profile's rules, and leaves nothing of its signing but the digest.
func (v *visit) unsigned(request *http.Request) (*call.Admitted, error) {
	r, err := envelope.ParseRequest(envelope.Request{Method: request.Method, Target: request.URL.RequestURI(), Header: request.Header})
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(r.Header, func(name, _ string) bool { return strings.HasPrefix(name, "bank-") })
	r.Header["host"] = v.Header.Get("Host")
	c := &call.Admitted{Digest: r.Digest(), SignedRequest: &envelope.SignedRequest{
		Method: r.Method, Target: r.Target, Authority: envelope.Authority(r.Header["host"]), AppID: r.AppID, BodyDigest: r.BodyDigest, Header: r.Header,
	}}
	c.Body, _ = io.ReadAll(request.Body)          // it is in memory
	return c, v.payFor(len(c.Body) - len(v.Body)) // a subscription has all of a session's resources
}

// pipeRoom is what a pipe takes before its sender must wait.
const pipeRoom = 32 << 10

// A pipe is the relay.Receiver of a sealed stream, which the adapter reads.
type pipe struct {
	pay func(size int) error

	mu      sync.Mutex
	changed sync.Cond
	unread  bytes.Buffer
	ended   bool // by either side
}

func newPipe(pay func(int) error) *pipe {
	p := &pipe{pay: pay}
	p.changed.L = &p.mu
	return p
}

func (p *pipe) Send(data []byte) (taken bool, err error) {
	if err := p.pay(len(data)); err != nil {
		return false, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ended { // or else the reader's leaving is about to end the stream
		p.unread.Write(data)
		p.changed.Broadcast()
	}
	return p.unread.Len() <= pipeRoom, nil
}

func (p *pipe) Flush() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.unread.Len() > 0 && !p.ended {
		p.changed.Wait()
	}
	return nil
}

// Read need not tell an abort from an end, as only a whole stream has its last seal.
func (p *pipe) Read(to []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.unread.Len() == 0 && !p.ended {
		p.changed.Wait()
	}
	defer p.changed.Broadcast()
	return p.unread.Read(to)
}

func (p *pipe) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ended = true
	p.changed.Broadcast()
	return nil
}
