package gateway_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/testbed"
)

var keyed = []string{"Idempotency-Key", "k"}

func TestRetriedSendAttachesToItsTurn(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	asks := status("t", "INPUT_REQUIRED")
	s, v := a.send(newTask, nil, keyed...)
	_ = s.conn.Close() // before any event
	retry := later(func() stream { return a.stream(streamSend, newTask, keyed...) })
	v.Send(working)
	s = retry()
	s.sees(t, "1 "+working)
	v.Send(asks).Close()
	s.sees(t, "2 "+asks, "complete")
	a.refuses("409 IDEMPOTENCY_CONFLICT", streamSend, secondTurn, keyed...)

	s, _ = a.send(secondTurn, of(completed), "Idempotency-Key", "second")
	s.sees(t, "3 "+completed, "complete")
	a.Restart()
	a.stream(streamSend, secondTurn, "Idempotency-Key", "second").sees(t, "3 "+completed, "complete")

	const message = `{"message":{"parts":[]}}`
	s, _ = a.rival().send(newTask, of(message), keyed...) // a key is one caller's
	s.sees(t, "0 "+message, "complete")
	a.rival().stream(streamSend, newTask, keyed...).sees(t, "0 "+message, "complete")
}

func TestConcurrentDuplicatesMakeOneCall(t *testing.T) {
	a := startAgent(t, testbed.Options{Encrypt: true})
	for _, request := range []string{wholeSend, "POST /http/x"} {
		var answers []func() string
		for range 10 {
			answers = append(answers, later(func() string { return a.whole(request, newTask, keyed...) }))
		}
		a.expect(request).Answer(200, task("t", "COMPLETED"))
		for _, answer := range answers {
			if got := answer(); got != "200 "+task("t", "COMPLETED") {
				t.Errorf("%s: got %s", request, got)
			}
		}
	}
	a.refuses("409 idempotency_conflict", "POST /http/y", newTask, keyed...)
}

func TestUnknownOutcomeIsNeverForwardedAgain(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	for request, body := range map[string]string{wholeSend: newTask, "POST /http/x": "", "POST /mcp": rpc(1, "tools/call", `{"name":"x"}`)} {
		first := later(func() string { return a.whole(request, body, keyed...) })
		a.expect(request).Cut()
		if got := first(); !strings.HasPrefix(got, "502") {
			t.Errorf("%s: got %s", request, got)
		}
		a.refuses("409 outcome unknown", request, body, keyed...)
	}
}

func TestKeyStaysFreeIfNothingHappened(t *testing.T) {
	a := startAgent(t, testbed.Options{Config: func(c *config.Gateway) {
		c.Routes[2].Upstream = &url.URL{Scheme: "http", Host: "127.0.0.1:0", Path: "/"}
	}})
	for range 2 {
		a.refuses("502 upstream_error", "POST /http/x", "", keyed...)
		a.answered(wholeSend, newTask, 429, "{}", keyed...)
	}
}

func TestRetriedToolCallAnswersItsOwnID(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	s := later(func() stream {
		return a.stream("POST /mcp", strings.Replace(rpc(1, "tools/call", `{"name":"x"}`), `"_meta":{`, `"_meta":{"a":1,`, 1), keyed...)
	})
	a.expect("POST /mcp").Send(`{"method":"notifications/progress"}`, `{"id":1,"result":{"id":1}}`)
	s().sees(t, `0 {"method":"notifications/progress"}`, `0 {"id":1,"result":{"id":1}}`, "complete")
	a.stream("POST /mcp", rpc(22, "tools/call", `{"name":"x"}`), keyed...).sees(t, `0 {"id":22,"result":{"id":1}}`, "complete")
	a.refuses("409 idempotency_conflict", "POST /mcp", rpc(3, "tools/call", `{"name":"y"}`), keyed...)
}

func TestAnswerThatWasNotKeptIsNotRepeated(t *testing.T) {
	a := startAgent(t, testbed.Options{Config: func(c *config.Gateway) { c.Ledger.StoredResult = 3 }})
	a.answered("POST /http/x", "", 201, "long", keyed...)
	a.refuses("409 status 201", "POST /http/x", "", keyed...)

	s := later(func() stream { return a.stream("POST /http/x", "", "Idempotency-Key", "stream") })
	v := a.expect("POST /http/x").Send("a")
	_ = s().conn.Close()
	<-v.Context().Done()
	a.refuses("409 result_not_kept", "POST /http/x", "", "Idempotency-Key", "stream")
}
