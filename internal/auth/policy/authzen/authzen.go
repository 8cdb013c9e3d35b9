// Package authzen asks a server that speaks OpenID AuthZEN 1.0.
package authzen

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

// Options describe a server.
type Options = settings.AuthZEN

const maxConnections = 256

// errTooMany says that the server was answering when time ran out.
var errTooMany = errors.New("it answered only some of the questions")

// A Client is a policy.PDP.
type Client struct {
	options   Options
	transport *http.Transport // used bare, so that no redirect is followed
	breaker   breaker
	endpoints atomic.Pointer[endpoints]
}

// New does not connect, so the gateway can start before the server.
func New(options Options) *Client {
	c := &Client{
		options: options,
		transport: &http.Transport{
			TLSClientConfig: options.TLS, TLSHandshakeTimeout: options.Timeout,
			DialContext:     (&net.Dialer{Timeout: options.Timeout}).DialContext,
			MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: maxConnections, IdleConnTimeout: time.Minute,
			MaxResponseHeaderBytes: 64 << 10, DisableCompression: true,
		},
		breaker: breaker{limit: options.BreakerFailures, pause: options.BreakerPause},
	}
	if !options.Discover {
		c.endpoints.Store(&endpoints{Single: c.Version() + options.EvaluationPath, Batch: c.Version() + options.EvaluationsPath})
	}
	return c
}

// Version is the server's URL.
func (c *Client) Version() string { return c.options.URL.String() }

// Decide answers within the timeout, and at once while the breaker is open.
func (c *Client) Decide(ctx context.Context, questions []policy.Question) ([]policy.Decision, error) {
	if len(questions) == 0 {
		return nil, nil
	}
	probe, err := c.breaker.admit()
	if err != nil {
		return nil, err
	}
	decisions, err := c.askAll(ctx, questions)
	switch {
	case err == nil:
		c.breaker.record(probe, succeeded)
		return decisions, nil
	case ctx.Err() != nil, errors.Is(err, errBadQuestion), errors.Is(err, errTooMany): // or one caller could shut out the rest
		c.breaker.record(probe, inconclusive)
	default:
		c.breaker.record(probe, failed)
	}
	return nil, fmt.Errorf("the PDP at %s: %w", c.options.URL, err)
}

// Ping asks a question about nobody, in the form of a call's. Any decision will do, but not a complaint
// about the question, which calls would get too. It passes the breaker by, and neither opens nor closes it.
func (c *Client) Ping(ctx context.Context) error {
	nobody := &policy.Entity{Type: identity.Service, ID: identity.ServicePrefix + "qifeng-readiness", Properties: policy.SubjectProperties}
	question := policy.Question{Subject: nobody, Action: "discover", Resource: policy.Entity{Type: "route", ID: "/"}, Context: policy.ContextProperties}
	if _, err := c.askAll(ctx, []policy.Question{question}); err != nil {
		return fmt.Errorf("the PDP at %s: %w", c.options.URL, err)
	}
	return nil
}

func (c *Client) askAll(ctx context.Context, questions []policy.Question) ([]policy.Decision, error) {
	late := fmt.Errorf("no answer in %s", c.options.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, c.options.Timeout, late)
	defer cancel()
	at, err := c.locate(ctx)
	if err != nil {
		return nil, fmt.Errorf("discovery: %w", err)
	}
	size := c.options.BatchSize
	if at.Batch == "" {
		size = 1
	}
	decisions := make([]policy.Decision, len(questions))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(c.options.Parallel)
	var answered atomic.Int64
	for start := 0; start < len(questions); start += size {
		end := min(start+size, len(questions))
		group.Go(func() error {
			err := c.ask(ctx, at, questions[start:end], decisions[start:end])
			if err == nil {
				answered.Add(int64(end - start))
			}
			return err
		})
	}
	if err = group.Wait(); errors.Is(err, late) && answered.Load() > 0 {
		err = fmt.Errorf("%w: %d of %d in %s", errTooMany, answered.Load(), len(questions), c.options.Timeout)
	}
	return decisions, err
}

// ask makes one request.
func (c *Client) ask(ctx context.Context, at *endpoints, questions []policy.Question, into []policy.Decision) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	body, err := encode(questions, c.options.EscapeIDs)
	if err != nil {
		return fmt.Errorf("%w: %w", errBadQuestion, err)
	}
	endpoint, decode := at.Batch, decodeBatch
	if len(questions) == 1 {
		endpoint, decode = at.Single, decodeSingle
	}
	answer, err := c.exchange(ctx, http.MethodPost, endpoint, body)
	if err != nil {
		return err
	}
	return decode(answer, into)
}
