// Package vouch is the upstream context as the services use it: to learn their callers, and to call the bank's servers.
package vouch

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
)

// Caller returns who is calling, behind behind.Require.
func Caller(ctx context.Context) identity.Caller {
	c := behind.From(ctx)
	return identity.Caller{
		Principal: identity.Principal{App: c.App, Tenant: c.Tenant, Subject: c.Subject, Unsigned: c.Unsigned}, Kind: c.Kind, Actor: c.Actor,
		Channel: c.Channel, UserType: c.UserType, Branch: c.Branch, DataScope: c.DataScope, Customer: c.Customer, AuthStrength: c.AuthStrength,
		Proof: c.Proof, Key: c.KeyID, Certificate: c.Certificate, Address: c.Address, TokenID: c.TokenID, Consent: c.Consent,
	}
}

// Header returns one of a request's, if its context covers it.
func Header(ctx context.Context, header http.Header, name string) string {
	if !slices.Contains(behind.From(ctx).SignedHeaders, name) {
		return ""
	}
	return header.Get(name)
}

// Transport is used bare, so that no redirect is followed.
func Transport(secure *tls.Config, connections int) *http.Transport {
	return &http.Transport{
		DialContext: (&net.Dialer{Timeout: 5 * time.Second}).DialContext, TLSClientConfig: secure, TLSHandshakeTimeout: 5 * time.Second,
		// Few servers close an idle connection sooner, and a request on one that is closing counts as unanswered.
		MaxIdleConnsPerHost: connections, IdleConnTimeout: time.Second, DisableCompression: true,
	}
}

// A Mark is a header that no route of the gateway's forwards, so it shows that a service has made the request.
type Mark struct{ Header, Value string }

// Post returns a request with a JSON body, made for a caller.
func (m Mark) Post(ctx context.Context, signer *upstreamctx.Signer, to *url.URL, caller *identity.Caller, body []byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(m.Header, m.Value)
	request.Header.Set(upstreamctx.Header, signer.Sign(upstreamctx.Request{
		Audience: to.Host, Method: http.MethodPost, Target: request.URL.RequestURI(), Header: map[string]string{m.Header: m.Value}, BodyDigest: sm3.Sum(body), Caller: caller,
	}))
	return request, nil
}

// Require lets in only what Post has made.
func (m Mark) Require(options behind.Options, next http.Handler) (http.Handler, error) {
	guard, err := behind.Require(options)
	if err != nil {
		return nil, err
	}
	return guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if Header(r.Context(), r.Header, m.Header) != m.Value {
			http.Error(w, fmt.Sprintf("this serves only the bank's own service, which sends %s: %s", m.Header, m.Value), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})), nil
}

// Notify posts a value to a webhook, which has five seconds to answer 2xx.
func Notify(ctx context.Context, transport *http.Transport, webhook *url.URL, value any) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	body, _ := json.Marshal(value) // it is plain data
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, webhook.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	} else if err := response.Body.Close(); err != nil || response.StatusCode/100 == 2 {
		return err
	}
	return fmt.Errorf("the webhook answers with status %d", response.StatusCode)
}
