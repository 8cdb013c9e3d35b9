package pipeline_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
)

var task, status, chunk = testbed.Task, testbed.Status, testbed.Chunk

const (
	newTask    = `{"message":{"messageId":"m"}}`
	secondTurn = `{"message":{"messageId":"n","taskId":"t"}}`

	streamSend  = "POST /a2a/message:stream"
	wholeSend   = "POST /a2a/message:send"
	subscribeTo = "POST /a2a/tasks/t:subscribe"
	getTask     = "GET /a2a/tasks/t"
)

// An agent is a gateway before an upstream that the test plays.
type agent struct {
	gateway
	puppet testbed.Puppet
}

func startAgent(t *testing.T, options testbed.Options) agent {
	t.Parallel()
	change := options.Config
	options.Config = func(c *config.Gateway) {
		addApp(c, "rival")
		if change != nil {
			change(c)
		}
	}
	puppet := make(testbed.Puppet)
	a := agent{start(t, puppet.ServeHTTP, options), puppet}
	t.Cleanup(a.Upstream.CloseClientConnections)
	return a
}

// grantOf returns the one service principal of an app.
func grantOf(c *config.Gateway, app string) *settings.Service {
	return c.Partners[app].Services[c.Apps[app].SigningKeys[0].Key.ID()]
}

// addApp registers a copy of the demo's app, which signs with the same key.
func addApp(c *config.Gateway, id string) *settings.Service {
	app, partner, grant := *c.Apps[devsetup.AppID], *c.Partners[devsetup.AppID], *grantOf(c, devsetup.AppID)
	app.ID, partner.Services = id, map[envelope.KeyID]*settings.Service{app.SigningKeys[0].Key.ID(): &grant}
	c.Apps[id], c.Partners[id] = &app, &partner
	return &grant
}

func (a agent) rival() agent { return a.as("rival") }

func (a agent) as(app string) agent {
	partner := *a.Partner
	partner.AppID = app
	a.Partner = &partner
	return a
}

func (a agent) expect(request string) *testbed.Visit {
	a.t.Helper()
	return a.puppet.Expect(a.t, request)
}

// later starts a call, and returns how to wait for its outcome.
func later[T any](call func() T) func() T {
	done := make(chan T, 1)
	go func() {
		defer close(done)
		done <- call()
	}()
	return func() T { return <-done }
}

func (a agent) stream(request, body string, headers ...string) stream {
	method, target, _ := strings.Cut(request, " ")
	return a.open(method, target, body, headers...)
}

// whole returns the status, a space and the body.
func (a agent) whole(request, body string, headers ...string) string {
	method, target, _ := strings.Cut(request, " ")
	head, answer := a.call(method, target, body, headers...)
	return fmt.Sprint(head.Status, " ", answer)
}

// send makes a streaming send, whose upstream starts with these events.
func (a agent) send(body string, events []string, headers ...string) (stream, *testbed.Visit) {
	a.t.Helper()
	s := later(func() stream { return a.stream(streamSend, body, headers...) })
	v := a.expect(streamSend).Send(events...)
	return s(), v
}

// answered makes a call that the upstream answers whole.
func (a agent) answered(request, body string, status int, answer string, headers ...string) string {
	a.t.Helper()
	got := later(func() string { return a.whole(request, body, headers...) })
	a.expect(request).Answer(status, answer)
	return got()
}

func (a agent) resume(after envelope.Cursor) stream {
	return a.stream(subscribeTo, "", "Last-Event-ID", after.String())
}

// refuses requires an answer of the gateway's own.
func (a agent) refuses(want, request, body string, headers ...string) {
	a.t.Helper()
	before := a.Forwarded.Load()
	status, text, _ := strings.Cut(want, " ")
	if got := a.whole(request, body, headers...); !strings.HasPrefix(got, status) || !strings.Contains(got, text) || a.Forwarded.Load() != before {
		a.t.Errorf("%s %s: got %s, want %s and nothing forwarded", request, body, got, want)
	}
}

// sees requires the next events, each as "SEQ DATA" or "SEQ resync DATA", or the
// stream's ending. It returns the last cursor.
func (s stream) sees(t *testing.T, want ...string) (last envelope.Cursor) {
	t.Helper()
	for _, want := range want {
		got := "complete"
		event, err := s.Next()
		if end, ok := errors.AsType[*envelope.EndError](err); ok {
			got = string(end.Reason)
		} else if class, ok := errors.AsType[envelope.Class](err); ok {
			got = string(class)
		} else if err == nil {
			last = event.Cursor
			got = fmt.Sprint(last.Seq, map[bool]string{true: " resync ", false: " "}[event.Resync], string(event.Data))
		}
		if got != want {
			t.Fatalf("got  %.300s\nwant %.300s", got, want)
		}
	}
	return last
}

func of(events ...string) []string { return events }
