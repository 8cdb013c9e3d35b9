package main

import (
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestTwoGatewaysShareATasksTurns(t *testing.T) {
	var turns atomic.Int64
	s := initialise(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := testbed.BareTask("t", "INPUT_REQUIRED")
		if r.Method == http.MethodPost {
			turns.Add(1)
			answer = testbed.Task("t", "INPUT_REQUIRED")
		}
		_, _ = io.WriteString(w, answer)
	}))
	s.edit("gateway.yaml", "kind: a2a", "kind: a2a\n    max_turns: 4")
	gateways := s.serveTwoOnRedis()
	send := func(gateway int, message string) string {
		request := testbed.Sign(s.partner, "POST", "/a2a/message:send", `{"message":`+message+`}`)
		return string(testkit.Must(io.ReadAll(testbed.Dial(t, gateways[gateway%2]).Send(request.Wire()).Body)))
	}
	send(0, "{}")
	var senders sync.WaitGroup
	for i := range 8 {
		senders.Go(func() { send(i, `{"taskId":"t"}`) })
	}
	senders.Wait()
	for i := range gateways {
		matches(t, send(i, `{"taskId":"t"}`), "TOO_MANY_TURNS")
	}
	if turns.Load() != 4 {
		t.Errorf("the upstream had %d turns", turns.Load())
	}
}
