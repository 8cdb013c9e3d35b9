package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

// A worker is an agent whose tasks run until they are cancelled.
type worker struct {
	stubborn         bool
	begun, cancelled atomic.Int64
}

func (u *worker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	switch id, verb, _ := strings.Cut(path.Base(r.URL.Path), ":"); {
	case verb == "stream":
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = fmt.Fprintf(w, "data: %s\n\n", testbed.Task(fmt.Sprint("t", u.begun.Add(1)), "WORKING"))
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	case verb == "cancel" && !u.stubborn:
		u.cancelled.Add(1)
		_, _ = io.WriteString(w, testbed.BareTask(id, "CANCELED"))
	default:
		http.Error(w, "{}", http.StatusConflict)
	}
}

// openTask returns once the task's first event is verified. awaitEnd returns why its stream ended.
func (s *setup) openTask(address string) (awaitEnd func() envelope.Reason) {
	request := testbed.Sign(s.partner, "POST", "/a2a/message:stream", `{"message":{"messageId":"m"}}`)
	events := testbed.Verifier(s.partner, request.SignedRequest).Stream(testbed.Dial(s.t, address).Send(request.Wire()).Body)
	testkit.Must(events.Next())
	return func() envelope.Reason {
		_, err := events.Next()
		if end, ok := errors.AsType[*envelope.EndError](err); ok {
			return end.Reason
		}
		return envelope.Reason(fmt.Sprint(err))
	}
}

func (s *setup) revoke(code int, says string, args ...string) string {
	s.t.Helper()
	return launch(s.t, append([]string{"revoke", "-c", s.path("gateway.yaml")}, args...)...).expectExit(s.t, code, says).stdout.String()
}

// serveTwoOnRedis returns the addresses of two gateways for one authority.
func (s *setup) serveTwoOnRedis() [2]string {
	second := testkit.FreeAddress()
	s.edit("gateway.yaml", "state_dir: state", "redis: {addresses: ['"+testkit.StartRedis(s.t, testkit.Durable).Address+"']}")
	s.serve("--first-start")
	s.edit("gateway.yaml", `listen: "`+s.gateway, `listen: "`+second)
	s.serve()
	return [2]string{s.gateway, second}
}

func TestRevocationOutlivesTheGatewayAndListsWhatItCouldNotCancel(t *testing.T) {
	s := initialise(t, &worker{stubborn: true})
	gateway := s.serve()
	s.openTask(s.gateway)
	s.revoke(0, "", "--subject", "service:demo-agent", "--reason", "lost\x1b[2J laptop")
	gateway.stderr.Await(t, "reconciling, do not retry")
	gateway.kill()

	matches(t, s.revoke(0, "", "--list"), `subject +service:demo-agent .*lost\\u001b`)
	matches(t, s.ledger(0, "", "reconciling"), `/a2a/ +t1 +demo-partner +- +service:demo-agent`)
	s.serve()
	if got := s.status(); got != 403 {
		t.Errorf("got %d", got)
	}
	s.revoke(0, "", "--subject", "service:demo-agent", "--lift")
	testkit.Eventually(t, "calls pass again", func() bool { return s.status() == http.StatusConflict })
	s.ledger(0, "", "reconciled", "/a2a/", "t1")
	matches(t, s.ledger(0, "", "reconciling", "--json")+s.revoke(0, "", "--list", "--json"), `^$`)
}

func TestRevokeCatchesSlips(t *testing.T) {
	s := initialise(t, http.NotFoundHandler())
	s.revoke(2, "name an --app")
	s.revoke(2, "name an --app", "--app", "demo-partner", "--subject", "")
	s.revoke(2, "not the token", "--token", "eyJh.eyJp.c2ln")
	s.revoke(1, "nothing was revoked", "--app", "demo-parnter")
	s.revoke(1, "nothing was revoked", "--key", "00")
	s.revoke(1, "the list has no", "--tool", "pay", "--lift")
}
