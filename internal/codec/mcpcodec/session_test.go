package mcpcodec_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestASessionIsOneCallersAlone(t *testing.T) {
	o := newOlder()
	r := connect(t, o, defaults)
	otherApp, otherTenant, otherRights := user("ann"), user("ann"), user("ann")
	otherApp.App, otherTenant.Tenant, otherRights.DataScope = "rival", "east", "SELF"
	owners := map[string]*identity.Caller{}
	for range 2 {
		for _, caller := range []*identity.Caller{otherApp, otherTenant, otherRights, nil} {
			session := roundTrip(r, o, caller)
			if owner, seen := owners[session]; seen && owner != caller {
				t.Errorf("%+v got the session of %+v", caller, owner)
			}
			owners[session] = caller
		}
	}
	if len(owners) != 4 {
		t.Errorf("4 callers had %d sessions", len(owners))
	}
}

func TestSessionsAreBoundedInNumberAndTime(t *testing.T) {
	o, rules := newOlder(), defaults
	rules.Sessions = 2
	r := connect(t, o, rules)
	ann, bob := roundTrip(r, o, user("ann")), roundTrip(r, o, user("bob"))
	roundTrip(r, o, user("ann"))
	busy := r.call(user("cai"), plain)
	first := <-o.requests
	o.awaitTold(t, "DELETE "+bob)

	alsoBusy := r.call(user("ann"), plain)
	second := <-o.requests
	expect(t, r.call(user("dan"), plain), "sessions are in use")
	first.succeed()
	second.succeed()
	if expect(t, busy, complete); expect(t, alsoBusy, complete) == "" || second.session != ann {
		t.Errorf("the most recent session was replaced by %s", second.session)
	}
	r.Close()
	o.awaitTold(t, "DELETE "+ann)

	rules.SessionIdle = time.Millisecond
	o = newOlder()
	o.awaitTold(t, "DELETE "+roundTrip(connect(t, o, rules), o, user("ann")))
}

func TestAForgottenSessionIsMadeAgain(t *testing.T) {
	for _, status := range []int{404, 400} {
		o := newOlder()
		o.unknown = status
		r := connect(t, o, defaults)
		before := roundTrip(r, o, user("ann"))
		o.change(func() { clear(o.sessions) })
		if after := roundTrip(r, o, user("ann")); after == before || len(o.requests) > 0 {
			t.Errorf("after %d it came on %s, and %d more followed", status, after, len(o.requests))
		}
	}
}

func TestACallThatMayHaveRunIsNotSentAgain(t *testing.T) {
	o := newOlder()
	r := connect(t, o, defaults)
	for says, fail := range map[string]func(*request){
		"waiting for the response": func(r *request) { r.Cut() },
		"before its response":      func(r *request) { r.Write(": working\n\n").Close() },
		"status 400":               func(r *request) { r.Answer(400, "no") },
		"status 500":               func(r *request) { r.Answer(500, "no") },
		"no response":              func(r *request) { r.Answer(200, `{"id":"another","result":{}}`) },
		"-32602": func(r *request) {
			o.change(func() { clear(o.sessions) })
			r.Answer(400, `{"id":`+r.id+`,"error":{"code":-32602}}`)
		},
	} {
		got := r.call(user("ann"), plain)
		fail(<-o.requests)
		if answer := expect(t, got, says); strings.Contains(answer, "not sent") || len(o.requests) > 0 {
			t.Errorf("%s, and %d more requests", answer, len(o.requests))
		}
	}
}

func TestSessionsAndRoundsOutlastAReload(t *testing.T) {
	o := newOlder()
	r := connect(t, o, defaults)
	got := r.call(user("ann"), eliciting)
	request := <-o.requests
	request.Send(question)
	state := stateIn(t, got)

	next := connectTo(t, r.Route, defaults)
	next.Succeed(r.Client)
	r.Close()
	got = next.call(user("ann"), answering(state))
	o.awaitTold(t, answered)
	request.Send(request.response("{}")).Close()
	expect(t, got, complete)
}

func TestAToolsFailureIsNotTakenForALostSession(t *testing.T) {
	const failure = `{"id":%s,"error":{"code":%d,"message":%q}}`
	for _, stateless := range []bool{false, true} {
		for _, codeOfPing := range []int{-32601, -32000} {
			o := newOlder()
			o.stateless = stateless
			var runs atomic.Int64
			r := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body := testkit.Must(io.ReadAll(r.Body))
				switch m := mcp.ReadInbound(body); m.Method {
				case mcp.Ping:
					http.Error(w, fmt.Sprintf(failure, m.ID, codeOfPing, "unknown method"), 400)
				case mcp.CallTool:
					runs.Add(1)
					http.Error(w, fmt.Sprintf(failure, m.ID, -32000, "the core system timed out"), 400)
				default:
					r.Body = io.NopCloser(bytes.NewReader(body))
					o.ServeHTTP(w, r)
				}
			}), defaults)
			if got := <-r.call(user("ann"), plain); !strings.Contains(got, "the core system timed out") || runs.Load() != 1 {
				t.Errorf("with ping refused as %d, the tool ran %d times: %s", codeOfPing, runs.Load(), got)
			}
		}
	}
}

func TestASessionFollowsItsCallersHeaders(t *testing.T) {
	o := newOlder()
	var key atomic.Value
	r := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Api-Key") != key.Load() {
			w.WriteHeader(401)
			return
		}
		o.ServeHTTP(w, r)
	}), defaults)
	for _, r.key = range []string{"first", "rotated"} {
		key.Store(r.key)
		o.change(func() { clear(o.sessions) })
		roundTrip(r, o, user("ann"))
	}
}
