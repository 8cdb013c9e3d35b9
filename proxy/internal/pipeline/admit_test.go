package pipeline_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// expectRefusal also requires that it is unsealed, and that nothing follows on the connection.
func (g gateway) expectRefusal(conn *testbed.Conn, wire string, status int, code envelope.Refusal) {
	g.t.Helper()
	before, response := g.Forwarded.Load(), conn.Send(wire)
	body := testkit.Must(io.ReadAll(response.Body))
	if response.StatusCode != status || response.Header.Get("Bank-Error") != string(code) || response.Header.Get("Bank-Seal") != "" {
		g.t.Errorf("got %s %s, want unsealed %d %s", response.Status, body, status, code)
	}
	if _, err := conn.Reader.ReadByte(); !errors.Is(err, io.EOF) || g.Forwarded.Load() != before {
		g.t.Errorf("%s: the connection stayed open (%v), or the upstream was called", code, err)
	}
}

func (g gateway) signedAt(at time.Time, body string) *testbed.Request {
	r, timestamp := g.sign("POST", "/http/x", body), strconv.FormatInt(at.Unix(), 10)
	r.Base = []byte(strings.Replace(string(r.Base), "timestamp:"+r.Header["bank-timestamp"], "timestamp:"+timestamp, 1))
	signature := testkit.Must(envelope.Sign(g.Partner.SigningKey.Software, r.Base))
	r.Header["bank-timestamp"], r.Header["bank-signature"] = timestamp, base64.StdEncoding.EncodeToString(signature[:])
	return r
}

func TestChecksComeInTheProfilesOrder(t *testing.T) {
	g := start(t, echo, limits(func(l *config.Limits) { l.RequestBody = 8 }))
	r := g.sign("POST", "/http/x", "body")
	g.verify(r, g.dial().Send(r.Wire()))

	// Each fault is added to those before it, and must be found ahead of them.
	for _, step := range []struct {
		refusal envelope.Refusal
		add     func()
	}{
		{envelope.Replayed, func() {}},
		{envelope.Unavailable, func() { _ = g.Store.Close() }},
		{envelope.BodyMismatch, func() { r.Body = "other" }},
		{envelope.RequestTooLarge, func() { r.Body = "over the limit" }},
		{envelope.BadSignature, func() { r.Target = "/http/y" }},
		{envelope.StaleTimestamp, func() { r.Header["bank-timestamp"] += "000" }},
		{envelope.UnknownKey, func() { r.Header["bank-app-id"] = "stranger" }},
		{envelope.WrongAuthority, func() { r.Header["host"] = "other.example" }},
		{envelope.MalformedRequest, func() { r.Header["accept"] = "unlisted" }},
	} {
		step.add()
		g.expectRefusal(g.dial(), r.Wire(), step.refusal.Status(), step.refusal)
	}
}

func TestRefusalsDoNotWaitForTheBody(t *testing.T) {
	g := start(t, echo, testbed.Options{})
	forged := g.sign("POST", "/http/x", "never sent")
	forged.Target += "y"
	for _, framing := range []string{"Content-Length: 10", "Transfer-Encoding: chunked", "Expect: 100-continue\r\nContent-Length: 10"} {
		g.expectRefusal(g.dial(), forged.Head(framing), 401, envelope.BadSignature)
	}
	g.expectRefusal(g.dial(), g.sign("POST", "/http/x", "").Head("Content-Length: 4194305"), 413, envelope.RequestTooLarge)
}

func TestRefusedBodyIsNotReadAsTheNextRequest(t *testing.T) {
	g := start(t, echo, testbed.Options{})
	outer := g.sign("POST", "/http/x", g.sign("GET", "/http/smuggled", "").Wire())
	outer.Target += "y"
	g.expectRefusal(g.dial(), outer.Wire(), 401, envelope.BadSignature)
}

func TestBodiesPlainAndChunkedUpToTheLimit(t *testing.T) {
	g := start(t, echo, testbed.Options{})
	chunked := func(r *testbed.Request) string {
		return r.Head("Transfer-Encoding: chunked") + fmt.Sprintf("1;x=y\r\n%s\r\n%x\r\n%s\r\n0\r\n\r\n", r.Body[:1], len(r.Body)-1, r.Body[1:])
	}
	for _, wire := range []func(*testbed.Request) string{chunked, func(r *testbed.Request) string { return r.Wire() }} {
		conn := g.dial()
		for _, r := range []*testbed.Request{g.sign("POST", "/http/x", strings.Repeat("x", 4<<20)), g.sign("GET", "/http/x", "small")} {
			if _, body := g.verify(r, conn.Send(wire(r))); body != r.Body {
				t.Errorf("%d of %d bytes arrived", len(body), len(r.Body))
			}
		}
		g.expectRefusal(conn, wire(g.sign("POST", "/http/x", strings.Repeat("x", 4<<20+1))), 413, envelope.RequestTooLarge)
	}
}

func TestExpectContinue(t *testing.T) {
	g := start(t, echo, testbed.Options{})
	r, conn := g.sign("POST", "/http/x", "body"), g.dial()
	if status := conn.Send(r.Head("Expect: 100-continue", "Content-Length: 4")).StatusCode; status != http.StatusContinue {
		t.Fatalf("got %d", status)
	}
	if _, body := g.verify(r, conn.Send(r.Body)); body != "body" {
		t.Errorf("got %q", body)
	}
}

func TestWhatFasthttpWouldTidyIsMalformed(t *testing.T) {
	g := start(t, echo, testbed.Options{})
	r := g.sign("POST", "/http/x", "", "Content-Type", "a/b", "Authorization", "Bearer SECRET")
	for _, wire := range []string{
		r.Wire("Content-Type: a/b"),
		r.Wire("Host: " + g.Address),
		r.Wire("X: folded\r\n line"),
		strings.TrimSuffix(r.Head(), "\r\n") + "X: a\r\n b\r\nBank-App-Id: hidden\r\nTransfer-Encoding: chunked\r\n\n0\r\n\r\n",
		r.Wire("Connection: close, content-type"),
		r.Wire("Transfer-Encoding: chunked") + "0\r\n\r\n",
		r.Head("Transfer-Encoding: identity"),
		r.Wire("transfer-encoding: chunked") + "0\r\n\r\n",
		r.Wire("Transfer-Encoding : chunked"),
		r.Wire("Content-Length: 0"),
		r.Head("Content-Length: +0"),
		r.Head("Content-Length : 0"),
		r.Head("Transfer-Encoding: chunked", "Transfer-Encoding: chunked") + "0\r\n\r\n",
		r.Head("Transfer-Encoding: identity", "Transfer-Encoding: chunked") + "0\r\n\r\n",
		r.Head("Transfer-Encoding: gzip, chunked") + "0\r\n\r\n",
		r.Head("Transfer-Encoding: chunked") + "0\n\r\n",
		r.Wire("X: a\rTransfer-Encoding: chunked"),
		r.Wire("X Y: a"),
		strings.Replace(r.Wire(), "HTTP/1.1\r\n", "HTTP/1.1\r\n X: a\r\n", 1),
		r.Head("Transfer-Encoding: chunked") + "SECRET\r\n",
		r.Wire("X-Token: SECRET\x01"),
		strings.Replace(r.Wire(), "HTTP/1.1", "HTTP/1.0", 1),
		strings.Replace(r.Wire(), "/http/x", "/http/y/../x", 1),
		strings.Replace(r.Wire(), "/http/x", "//http/x", 1),
		strings.Replace(r.Wire(), "/http/x", "http://"+g.Address+"/http/x", 1),
	} {
		g.expectRefusal(g.dial(), wire, 400, envelope.MalformedRequest)
	}
	if log := g.Log.String(); strings.Contains(log, "SECRET") {
		t.Errorf("a token is in the log:\n%s", log)
	}
	g.verify(r, g.dial().Send(r.Wire())) // none of those used up the nonce
}

func TestTimestampIsCheckedAgainAfterTheBody(t *testing.T) {
	t.Parallel()
	g := start(t, echo, testbed.Options{})
	r, conn := g.signedAt(time.Now().Add(-295*time.Second), "body"), g.dial()
	if status := conn.Send(r.Head("Expect: 100-continue", "Content-Length: 4")).StatusCode; status != http.StatusContinue {
		t.Fatalf("got %d", status)
	}
	time.Sleep(6 * time.Second)
	g.expectRefusal(conn, r.Body, 401, envelope.StaleTimestamp)
}

func TestAppKeysCountOnlyInTheirPeriod(t *testing.T) {
	now := time.Now()
	for validity, valid := range map[envelope.Validity]bool{
		{NotBefore: now.Add(-time.Hour), NotAfter: now.Add(time.Hour)}: true,
		{NotBefore: now.Add(time.Hour)}:                                false,
		{NotAfter: now.Add(-time.Hour)}:                                false,
	} {
		g := start(t, echo, testbed.Options{Config: func(c *config.Gateway) {
			app := c.Apps[devsetup.AppID]
			app.SigningKeys = []envelope.TrustedKey{app.EncryptionKeys[0], {Key: app.SigningKeys[0].Key, Validity: validity}}
		}})
		if valid {
			g.call("GET", "/http/x", "")
		} else {
			g.expectRefusal(g.dial(), g.sign("GET", "/http/x", "").Wire(), 401, envelope.UnknownKey)
		}
	}
}

func TestRequestLimits(t *testing.T) {
	g := start(t, echo, limits(func(l *config.Limits) { l.RequestTimeout.Duration = 500 * time.Millisecond }))
	g.call("GET", "/http/x", "", "Authorization", "Bearer "+strings.Repeat("x", 30<<10))
	r := g.sign("POST", "/http/x", "body")
	g.expectRefusal(g.dial(), r.Wire("X: "+strings.Repeat("x", 32<<10)), 431, envelope.RequestTooLarge)
	for _, stalled := range []string{r.Wire()[:50], r.Head("Content-Length: 4"), r.Head("Transfer-Encoding: chunked") + "4\r\nbo"} {
		g.expectRefusal(g.dial(), stalled, 408, envelope.MalformedRequest)
	}
}

func TestNothingIsForwardedWithoutASigner(t *testing.T) {
	g := start(t, echo, testbed.Options{Config: func(c *config.Gateway) { c.Signing.Keys[0].NotAfter = time.Now().Add(-time.Hour) }})
	g.expectRefusal(g.dial(), g.sign("GET", "/http/x", "").Wire(), 503, envelope.Unavailable)
}

// slowNonces runs a hook, and then gives up if its context has ended, as Redis would.
type slowNonces struct {
	ledger.Store
	hook func(context.Context)
}

func (s slowNonces) UseNonce(ctx context.Context, app string, nonce [16]byte, timestamp int64) error {
	if s.hook(ctx); ctx.Err() != nil {
		return ctx.Err()
	}
	return s.Store.UseNonce(ctx, app, nonce, timestamp)
}

func TestStoppingLetsAnAdmissionFinish(t *testing.T) {
	stop := make(chan func(), 1)
	g := start(t, echo, testbed.Options{Store: func(s ledger.Store) ledger.Store {
		return slowNonces{s, func(ctx context.Context) {
			go (<-stop)()
			select {
			case <-ctx.Done():
			case <-time.After(200 * time.Millisecond):
			}
		}}
	}})
	stop <- g.Stop
	if _, body := g.call("POST", "/http/x", "admitted"); body != "admitted" {
		t.Errorf("got %s", body)
	}
}
