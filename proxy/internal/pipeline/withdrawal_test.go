package pipeline_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// revokeApp returns once the gateway has ended the app's open calls.
func (a agent) revokeApp() revocation.Target {
	a.t.Helper()
	s, _ := a.opened("GET /http/", "")
	revoked := a.revoke(revocation.App, devsetup.AppID)
	s.sees(a.t, "denied")
	return revoked
}

func TestCallRevokedWhileItWaitsIsNotForwarded(t *testing.T) {
	for _, request := range []string{wholeSend, "POST /http/x"} {
		t.Run(request, func(t *testing.T) {
			a := startAgent(t, testbed.Options{})
			first := later(func() string { return a.whole(request, newTask, keyed...) })
			v := a.expect(request)
			duplicate := later(func() string { return a.whole(request, newTask, keyed...) })
			think()
			a.revokeApp()
			v.Answer(429, "{}") // which frees the key
			time.Sleep(time.Second)
			if calls := a.Forwarded.Load(); calls != 2 {
				t.Errorf("the upstream had %d calls", calls)
				a.Upstream.CloseClientConnections()
			}
			if got := of(first(), duplicate()); !strings.HasPrefix(got[0], "403") || !strings.HasPrefix(got[1], "403") {
				t.Errorf("got %s", got)
			}
		})
	}
}

// A slowStore holds up the first write to a record with that prefix.
type slowStore struct {
	ledger.Store
	prefix           string
	used             atomic.Bool
	reached, proceed chan struct{}
}

func startSlow(t *testing.T, prefix string) (agent, *slowStore) {
	slow := &slowStore{prefix: prefix, reached: make(chan struct{}), proceed: make(chan struct{})}
	return startAgent(t, testbed.Options{Store: func(s ledger.Store) ledger.Store { slow.Store = s; return slow }}), slow
}

func (s *slowStore) Swap(ctx context.Context, name string, old []byte, next ledger.Record) ([]byte, error) {
	if strings.HasPrefix(name, s.prefix) && !s.used.Swap(true) {
		close(s.reached)
		<-s.proceed
	}
	return s.Store.Swap(ctx, name, old, next)
}

func TestCallRevokedWhileItsIntentIsWrittenIsNotForwarded(t *testing.T) {
	a, store := startSlow(t, idempotency.Prefix)
	refused := later(func() string { return a.whole(wholeSend, newTask, keyed...) })
	<-store.reached
	revoked := a.revokeApp()
	close(store.proceed)
	got := refused()
	if a.lift(revoked); !strings.HasPrefix(got, "403") || a.Forwarded.Load() != 1 {
		t.Fatalf("got %s, and the upstream had %d calls", got, a.Forwarded.Load())
	}
	a.answered(wholeSend, newTask, 200, "{}", keyed...) // and the key was not used up
}

func TestRevokedToolsTasksAreClosed(t *testing.T) {
	a := startAgent(t, testbed.Options{})
	a.answered("POST /mcp", toolCall, 200, madeTask)
	listen := rpc(1, "subscriptions/listen", `{"notifications":{"taskIds":["m"]}}`)
	s, v := a.opened("POST /mcp", listen)
	a.revoke(revocation.Tool, "pay")
	a.expect("POST /mcp").Answer(200, `{"result":{"status":"completed"}}`) // the gateway's own look
	v.Send("news")
	s.sees(t, "denied")
	for _, request := range of(listen, rpc(1, "tasks/get", `{"taskId":"m"}`), rpc(1, "tasks/update", `{"taskId":"m"}`)) {
		a.refuses("403 revoked", "POST /mcp", request)
	}
	a.answered("POST /mcp", rpc(1, "tasks/cancel", `{"taskId":"m"}`), 200, "{}")
}
