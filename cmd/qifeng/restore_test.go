package main

import (
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

const behindAlert = "the ledger was behind the audit log"

// A till is a set-up whose upstream counts payments.
type till struct {
	*setup
	paid atomic.Int64
}

func newTill(t *testing.T) *till {
	u := new(till)
	u.setup = initialise(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/http/pay" {
			u.paid.Add(1)
		}
	}))
	return u
}

// pay sends a new request with this key, and returns it.
func (u *till) pay(key string, status int, says string) *testbed.Request {
	u.t.Helper()
	request := testbed.Sign(u.partner, "POST", "/http/pay", "{}", "Idempotency-Key", key)
	answer := u.send(request)
	if body := string(testkit.Must(io.ReadAll(answer.Body))); answer.StatusCode != status || !strings.Contains(body, says) {
		u.t.Errorf("key %s: got %s %s", key, answer.Status, body)
	}
	return request
}

func (u *till) stop(gateway *process) *process {
	succeed(u.t, gateway.Process.Signal(syscall.SIGTERM))
	return gateway.expectExit(u.t, 0, "")
}

// startsQuietly fails on an alert.
func (u *till) startsQuietly() {
	u.t.Helper()
	gateway := u.serve()
	u.status()
	if log := u.stop(gateway).stderr.String(); strings.Contains(log, "ALERT") {
		u.t.Error(log)
	}
}

func (u *till) expectPaid(want int64) {
	u.t.Helper()
	if got := u.paid.Load(); got != want {
		u.t.Errorf("the upstream had %d payments, want %d", got, want)
	}
}

func TestRestoredLedgerCatchesUpWithTheAuditLog(t *testing.T) {
	for name, restore := range map[string]func(*till) *process{
		"a copied state_dir": func(u *till) *process {
			succeed(u.t, os.Rename(u.path("copy"), u.path("state")))
			return u.serve()
		},
		"an import before the start": func(u *till) *process {
			u.ledger(0, "", "import", u.path("backup.zst"))
			return u.serve("--first-start")
		},
		"an import after a start with --first-start": func(u *till) *process {
			gateway := u.serve("--first-start")
			u.pay("early", 409, "outcome_unknown")
			u.ledger(0, "", "import", u.path("backup.zst"))
			return gateway
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newTill(t)
			gateway := u.serve()
			u.pay("early", 200, "")
			u.stop(gateway)
			u.ledger(0, "", "export", u.path("backup.zst"))
			succeed(t, os.CopyFS(u.path("copy"), os.DirFS(u.path("state"))))

			gateway = u.serve()
			late := u.pay("late", 200, "")
			u.revoke(0, "", "--subject", "mallory")
			u.revoke(0, "", "--subject", "alice")
			u.revoke(0, "", "--subject", "alice", "--lift")
			u.stop(gateway)
			succeed(t, os.RemoveAll(u.path("state")))

			gateway = restore(u)
			expectStatus(t, u.gateway, late, 401)
			u.pay("late", 409, "outcome_unknown")
			u.pay("early", 200, "")
			u.pay("new", 200, "")
			matches(t, u.revoke(0, "", "--list", "--json"), `^[^\n]*"mallory"[^\n]*\n$`)
			matches(t, u.stop(gateway).stderr.String(), behindAlert+`.* revocations=1 `)
			u.expectPaid(3)
			u.startsQuietly()
			launch(t, "audit", "verify", "-c", u.path("gateway.yaml")).expectExit(t, 0, "")
		})
	}
}

func TestFirstStartHidesNoLossAfterACompleteExport(t *testing.T) {
	u := newTill(t)
	gateway := u.serve()
	first, second := u.pay("a", 200, ""), u.pay("b", 200, "")
	u.stop(gateway)
	u.ledger(0, "", "export", u.path("backup.zst"))
	succeed(t, os.RemoveAll(u.path("state")))
	u.ledger(0, "", "import", u.path("backup.zst"))
	gateway = u.serve("--first-start")
	expectStatus(t, u.gateway, first, 401)
	expectStatus(t, u.gateway, second, 401)
	u.pay("b", 200, "")
	gateway.stderr.Await(t, "nonces=2 keys=0")
	u.expectPaid(2)
}

func TestCrashAndPurgeAreNoLoss(t *testing.T) {
	u := newTill(t)
	gateway := u.serve()
	u.pay("k", 200, "")
	u.status() // its intent takes the first call's outcome to the disk
	gateway.kill()
	matches(t, u.ledger(0, "", "purge", "--app", "demo-partner"), "1 idempotency keys")
	u.startsQuietly()

	succeed(t, os.RemoveAll(u.path("state")))
	u.serve("--first-start").stderr.Await(t, behindAlert)
	matches(t, u.ledger(0, "", "purge", "--app", "demo-partner", "--dry-run"), "0 idempotency keys")
}

func TestRedisCatchesUpAtAStartAndWhileServing(t *testing.T) {
	u, redis := newTill(t), testkit.StartRedis(t, testkit.Durable)
	u.edit("gateway.yaml", "state_dir: state", "redis: {addresses: ['"+redis.Address+"']}")
	gateway := u.serve("--first-start")
	paid := u.pay("k", 200, "")
	u.revoke(0, "", "--subject", "mallory")
	u.stop(gateway)

	redis.CLI("flushall")
	gateway = u.serve("--first-start")
	expectStatus(t, u.gateway, paid, 401)
	u.pay("k", 409, "outcome_unknown")
	matches(t, u.revoke(0, "", "--list"), "mallory")

	u.pay("later", 200, "")
	testkit.Eventually(t, "the head is noted", func() bool { return strings.Contains(redis.CLI("keys", "*"), "audit-head") })
	redis.CLI("eval", `return redis.call('del', unpack(redis.call('keys', '*:record:*')))`, "0")
	gateway.stderr.Await(t, "nonces=0 keys=2")
	u.pay("later", 409, "outcome_unknown")
	u.expectPaid(2)
}
