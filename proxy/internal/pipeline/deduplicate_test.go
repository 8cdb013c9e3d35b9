package pipeline_test

import (
	"maps"
	"net/url"
	"strings"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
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

// If a release derived these otherwise, a retry across the upgrade would act twice, or be refused.
func TestKeysAreStoredAsEveryReleaseStoredThem(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	a.answered("POST /http/x?q=1", "body", 201, "done", keyed...)
	a.answered("POST /mcp", rpc(1, "tools/call", `{"name":"x","arguments":{"b":1,"a":2}}`), 200, `{"id":1,"result":{}}`, keyed...)
	s, _ := a.send(newTask, of(completed), keyed...)
	s.sees(t, "1 "+completed, "complete")

	rows := vault.Table[struct{ Content string }]{Records: a.Store, Vault: a.Config.Vault}
	stored := map[string]string{}
	for _, name := range testkit.Must(a.Store.RecordNames(t.Context(), idempotency.Prefix)) {
		stored[name] = testkit.Must(rows.Get(t.Context(), name)).Value.Content
	}
	if !maps.Equal(stored, map[string]string{
		"key demo-partner 2aff16736f424969145dc9c4ef0166c546448d25edd5055a6324d03d5fdb8df9": "ea807b9d6350ebe046de6cd42f9b2c82a2b3b13331bdfd78a882606ad0821094",
		"key demo-partner c47de15e55def7989d87c40a444b0da0c8ef34dfc85538b8379d70407a6afe50": "4e61b5c0ee7da2576183ca10841add422ca9a0075e69816cac8181927cbb3516",
		"key demo-partner ff55f677c8f302e47bf5aad2721a2922fff10efcf610a48011cf3e1c112a20df": "183930cbecb06f6fa160c4c385cf92899a664c6cfba05620fe077c01b5842b84",
	}) {
		t.Errorf("got %#v", stored)
	}
}
