package mcpcodec_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/codec/mcpcodec"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/upstream"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, testbed.ProcessWide...) }

// An older is a scripted server. It does the handshake, and leaves each other request for the test to answer.
type older struct {
	revision  string
	stateless bool
	unknown   int // the status for a session that it does not have
	requests  chan *request

	mu       sync.Mutex
	sessions map[string]chan string // each has the events of its side stream
	begun    int
	told     []string // notifications, responses and DELETEs
	replaced http.HandlerFunc
}

// A request is one that waits for its answer.
type request struct {
	*testbed.Visit
	session, id, body string
}

func newOlder() *older {
	return &older{revision: "2025-06-18", unknown: 404, requests: make(chan *request, 100), sessions: map[string]chan string{}}
}

func (o *older) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, session := testkit.Must(io.ReadAll(r.Body)), r.Header.Get("Mcp-Session-Id")
	m := mcp.ReadInbound(body)
	o.mu.Lock()
	side, known := o.sessions[session]
	var rest func()
	switch {
	case o.replaced != nil:
		r.Body = io.NopCloser(bytes.NewReader(body))
		o.replaced(w, r)
	case m.Method == "initialize":
		if o.begun++; !o.stateless {
			o.sessions[fmt.Sprint(o.begun)] = make(chan string, 10)
			w.Header().Set("Mcp-Session-Id", fmt.Sprint(o.begun))
		}
		_, _ = fmt.Fprintf(w, `{"id":%s,"result":{"protocolVersion":%q,"serverInfo":{"name":"old"},`+
			`"capabilities":{"tools":{"listChanged":true},"tasks":{},"experimental":{}}}}`, m.ID, o.revision)
	case r.Header.Get("Mcp-Protocol-Version") != o.revision:
		w.WriteHeader(400)
	case !known && !o.stateless:
		w.WriteHeader(o.unknown)
	case r.Method == "GET" && r.Header.Get("Last-Event-Id") == "":
		rest = func() { serveSide(w, r, side) }
	case r.Method == "DELETE":
		delete(o.sessions, session)
		o.told = append(o.told, "DELETE "+session)
	case r.Method == "POST" && !m.Asks(), m.Method == "ping":
		o.told = append(o.told, string(body))
		w.WriteHeader(202)
	default:
		puppet := make(testbed.Puppet)
		go func() { o.requests <- &request{<-puppet, session, string(m.ID), string(body)} }()
		rest = func() { puppet.ServeHTTP(w, r) }
	}
	if o.mu.Unlock(); rest != nil {
		rest()
	}
}

func serveSide(w http.ResponseWriter, r *http.Request, events chan string) {
	w.Header().Set("Content-Type", "text/event-stream")
	for http.NewResponseController(w).Flush() == nil {
		select {
		case event := <-events:
			if event == "" {
				return
			}
			_, _ = fmt.Fprintf(w, "data: %s\n\n", event)
		case <-r.Context().Done():
			return
		}
	}
}

func (o *older) change(edit func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	edit()
}

// aside sends an event on a session's side stream, or for none, closes that.
func (o *older) aside(session, event string) { o.change(func() { o.sessions[session] <- event }) }

func (o *older) awaitTold(t *testing.T, part string) {
	t.Helper()
	testkit.Eventually(t, "the server is told "+part, func() (told bool) {
		o.change(func() { told = strings.Contains(strings.Join(o.told, "\n"), part) })
		return told
	})
}

func (r *request) response(result string) string {
	return `{"id":` + r.id + `,"result":` + result + `}`
}
func (r *request) succeed() { r.Answer(200, r.response(`{}`)) }

var defaults = mcp.Protocol{Sessions: 100, SessionIdle: time.Hour, InputTimeout: time.Hour}

type route struct {
	*upstream.Client
	t   *testing.T
	key string // that callers send along
}

func connect(t *testing.T, handler http.Handler, rules mcp.Protocol) route {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return connectTo(t, &call.Route{Upstream: testkit.Must(url.Parse(server.URL + "/mcp")), Concurrency: 100}, rules)
}

func connectTo(t *testing.T, r *call.Route, rules mcp.Protocol) route {
	client := upstream.NewClient(r, nil)
	client.Codec = mcpcodec.New(client, rules)
	t.Cleanup(client.Close)
	return route{Client: client, t: t}
}

func user(name string) *identity.Caller {
	return &identity.Caller{Principal: identity.Principal{App: "acme", Subject: name}}
}

const (
	plain     = `"name":"x","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}`
	eliciting = `"name":"x","_meta":{"progressToken":"mine","io.modelcontextprotocol/clientCapabilities":{"elicitation":{}}}`
	complete  = `{"jsonrpc":"2.0","id":1,"result":{"resultType":"complete"}}`
)

// begin makes a request with the id 1. The channel gets its body, or each of its events, and then any error.
func (r route) begin(ctx context.Context, caller *identity.Caller, method, params string) <-chan string {
	got := make(chan string, 100)
	go func() {
		defer close(got)
		response, err := r.Do(ctx, &upstream.Request{
			Method: "POST", Target: "/mcp", Header: map[string]string{"mcp-protocol-version": mcp.Revision, "mcp-method": method, "x-api-key": r.key}, Caller: caller, ID: "id",
			Body: fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s}}`, method, params),
		}, time.Now().Add(time.Minute))
		if err != nil {
			got <- "error: " + err.Error()
			return
		}
		defer response.Close()
		if !response.IsStream() {
			got <- string(testkit.Must(response.ReadAll(1 << 20)))
			return
		}
		events := sse.NewReader(response, 1<<20)
		event, err := events.Next()
		for ; err == nil; event, err = events.Next() {
			got <- string(event.Data)
		}
		if !errors.Is(err, io.EOF) {
			got <- "error: " + err.Error()
		}
	}()
	return got
}

func (r route) call(caller *identity.Caller, params string) <-chan string {
	return r.begin(r.t.Context(), caller, "tools/call", params)
}

func expect(t *testing.T, got <-chan string, part string) string {
	t.Helper()
	next := <-got
	if !strings.Contains(next, part) {
		t.Fatalf("got %q, want %s", next, part)
	}
	return next
}

// roundTrip makes a call that succeeds, and returns the session that it came on.
func roundTrip(r route, o *older, caller *identity.Caller) string {
	r.t.Helper()
	got := r.call(caller, plain)
	select {
	case request := <-o.requests:
		request.succeed()
		expect(r.t, got, complete)
		<-got // closed once the call has let go of its session
		return request.session
	case early := <-got:
		r.t.Fatal(early)
		return ""
	}
}
