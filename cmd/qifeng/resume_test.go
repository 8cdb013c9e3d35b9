package main

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func TestAKeyedStreamGoesOnThroughTheNextGateway(t *testing.T) {
	t.Parallel()
	upstream := make(testbed.Puppet)
	s := initialise(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !testbed.AnswerProbe(w, r) {
			upstream.ServeHTTP(w, r)
		}
	}))
	s.edit("gateway.yaml", "state_dir: state", "redis: {addresses: ['"+testkit.StartRedis(t, testkit.Durable).Address+"']}")
	s.edit("gateway.yaml", "retention: 7d", "retention: 7d\n  lease: 3s")
	first := s.serve("--first-start")
	s.serveAdapter()

	open := func(key, target, body, opening string) (*sse.Reader, io.Closer, *testbed.Visit) {
		request := testkit.Must(http.NewRequest("POST", "http://"+s.adapter+target, strings.NewReader(body)))
		for headers := append(testbed.MCPHeaders(body), "Idempotency-Key", key); len(headers) > 0; headers = headers[2:] {
			request.Header.Set(headers[0], headers[1])
		}
		visit := make(chan *testbed.Visit, 1)
		go func() { visit <- (<-upstream).Send(opening) }()
		response := testkit.Must(http.DefaultClient.Do(request))
		t.Cleanup(func() { _ = response.Body.Close() })
		return sse.NewReader(response.Body, 1<<20), response.Body, <-visit
	}
	sees := func(events *sse.Reader, want string) {
		t.Helper()
		if event, err := events.Next(); err != nil || string(event.Data) != want {
			t.Fatalf("got %s, %v; want %s", event.Data, err, want)
		}
	}
	const progress, result = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":1}}`, `{"jsonrpc":"2.0","id":1,"result":{"content":[]}}`
	tool, _, toolsServer := open("a", "/mcp", testbed.MCP(1, "tools/call", `{"name":"pay"}`), progress)
	plain, leave, plainServer := open("b", "/http/pay", "{}", "1")
	sees(tool, progress)
	sees(plain, "1")

	// The first gateway stops, and goes on recording within its grace.
	_ = first.Process.Signal(syscall.SIGTERM)
	testkit.Eventually(t, "its port is free", func() bool {
		conn, err := net.Dial("tcp", s.gateway)
		return err != nil || conn.Close() != nil
	})
	plainServer.Send("2")
	toolsServer.Send(result)
	second := s.serve()
	sees(tool, result)
	if _, err := tool.Next(); !errors.Is(err, io.EOF) {
		t.Errorf("after its result, the tool's stream gave %v", err)
	}
	sees(plain, "2")
	plainServer.Send("3")
	sees(plain, "3")
	_ = leave.Close()
	testkit.Eventually(t, "the agent's leaving reaches the upstream", func() bool { return plainServer.Context().Err() != nil })
	first.expectExit(t, 0, "")

	// A gateway that is killed takes the upstream's connection with it.
	lost, _, _ := open("c", "/http/pay", "{}", "1")
	sees(lost, "1")
	second.kill()
	third := s.serve()
	if _, err := lost.Next(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a stream that was cut short ended with %v", err)
	}

	// The ledger's commands treat the recordings as tasks, whole or lost.
	third.kill()
	listed := s.ledger(0, "", "list")
	matches(t, listed, `^ROUTE.*\n(/\S+ +qifeng-stream:\w+ .*\n){3}$`)
	s.ledger(0, "", "check")
	s.ledger(0, "", "export", s.path("backup"))
	matches(t, s.ledger(0, "", "purge", "--app", devsetup.AppID), "^removed: 3 task logs")
	matches(t, s.ledger(0, "", "import", s.path("backup")), "^imported: 3 tasks")
	if s.ledger(0, "", "check"); s.ledger(0, "", "list") != listed {
		t.Errorf("the import did not bring back\n%s", listed)
	}
}
