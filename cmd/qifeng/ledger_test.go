package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/live"
	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testbed"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
)

const hostile = "secret \x1b[2J\r\n\u009b\u202e\x7f 骑缝"

// books are a set-up's store, open as a gateway has it.
type books struct {
	t testing.TB
	ledger.Store
	book   *tasklog.Book
	owners *owners.Table
	keys   *idempotency.Keys
}

func (s *setup) withBooks(use func(*books)) {
	cfg := testkit.Must(live.Load(s.path("gateway.yaml")))
	store := testkit.Must(backends.OpenStore(cfg, false, new(testkit.Log).Logger()))
	defer func() { succeed(s.t, store.Close()) }()
	use(&books{
		s.t, store, cfg.Book(store),
		&owners.Table{Rows: vault.Table[owners.Entry]{Records: store, Vault: cfg.Vault}, Retention: time.Hour},
		idempotency.New(store, cfg.Vault, idempotency.Options{Retention: time.Hour, MaxResult: 100, Wait: time.Second}),
	})
}

func succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b *books) claim(name owners.Name, app string) error {
	return b.owners.Claim(b.t.Context(), name, owners.Entry{Owner: identity.Principal{App: app}})
}

// record adds events under an epoch of their own, of which the first is a resync.
func (b *books) record(app, route, id string, state ledger.State, payloads ...string) {
	succeed(b.t, b.claim(owners.Task(route, id), app))
	w := testkit.Must(b.book.Acquire(b.t.Context(), tasklog.Task{Route: route, ID: id}))
	for i, payload := range payloads {
		succeed(b.t, w.Add(&tasklog.Event{Event: sse.Event{Data: []byte(payload)}, Resync: i == 0}))
	}
	succeed(b.t, w.Release(b.t.Context(), state, 0))
}

func (b *books) begin(app, key string) (*idempotency.Intent, *idempotency.Result, error) {
	return b.keys.Begin(b.t.Context(), idempotency.Scope{Caller: identity.Principal{App: app}, Key: key}, envelope.Digest{})
}

// filled returns a set-up with 3 tasks, 604 events and 9 records, of two apps that are not in its config.
func filled(t *testing.T) *setup {
	s := initialise(t, http.NotFoundHandler())
	s.withBooks(func(b *books) {
		b.record("acme", "/a2a/", "long", ledger.Waiting, slices.Repeat([]string{"secret"}, 300)...)
		b.record("acme", "/a2a/", "long", ledger.Finished, slices.Repeat([]string{"more"}, 300)...)
		b.record("acme", "/a2a/", "twin", ledger.Waiting, "first", hostile, "\xff")
		b.record("acme2", "/b/", "twin", ledger.Finished, "other")
		succeed(t, errors.Join(b.claim(owners.Task("/mcp", "m"), "acme"), b.claim(owners.Context("/a2a/", "c"), "acme"), b.claim(owners.Context("/b/", "c"), "acme2")))
		for _, app := range []string{"acme", "acme2"} {
			intent, _, err := b.begin(app, "done")
			succeed(t, errors.Join(err, intent.Complete(idempotency.Result{Status: 201})))
		}
		_, _, err := b.begin("acme", "pending")
		succeed(t, err)
	})
	return s
}

// ledger runs a command, and returns its standard output.
func (s *setup) ledger(code int, says string, args ...string) string {
	s.t.Helper()
	return launch(s.t, append([]string{"ledger", args[0], "-c", s.path("gateway.yaml")}, args[1:]...)...).expectExit(s.t, code, says).stdout.String()
}

func (s *setup) contents() string {
	return s.ledger(0, "", "list", "--json") + s.ledger(0, "", "show", "long") + s.ledger(0, "", "show", "twin", "--route", "/a2a/", "--json")
}

func matches(t testing.TB, got, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(got) {
		t.Errorf("want %s, got:\n%s", pattern, got)
	}
}

func absent(t *testing.T, pattern string) {
	t.Helper()
	if found := testkit.Must(filepath.Glob(pattern)); found != nil {
		t.Errorf("found %q", found)
	}
}

func TestLedgerListAndShow(t *testing.T) {
	s := filled(t)
	matches(t, s.ledger(0, "", "list"), `^ROUTE.*\n/a2a/ +long +acme +finished +600 +3000 +20\S+Z\n/a2a/ +twin +acme +waiting +3 .*\n/b/ +twin +acme2 .*\n$`)
	matches(t, s.ledger(0, "", "list", "--app", "acme2", "--json"), `^\{"route":"/b/","id":"twin","app":"acme2","state":"finished","events":1,"bytes":5,"expires":"\S+"\}\n$`)
	s.ledger(2, "--route", "show", "twin")
	s.ledger(1, `no task "none"`, "show", "none")

	text, lines := s.ledger(0, "", "show", "twin", "--route", "/a2a/"), s.ledger(0, "", "show", "twin", "--route", "/a2a/", "--json")
	matches(t, text, `^[0-9a-f]{16}-1  resync  -  first\n[0-9a-f]{16}-2  - +-  secret \\u001b.* 骑缝\n.*-3 .*\n$`)
	if strings.ContainsAny(text+lines, "\x1b\r\u009b\u202e\x7f") {
		t.Errorf("control characters in %q", text+lines)
	}
	var second struct{ Data string }
	if succeed(t, json.Unmarshal([]byte(strings.Split(lines, "\n")[1]), &second)); second.Data != hostile {
		t.Errorf("got %q", second.Data)
	}
	matches(t, lines, `"data_base64":"/w=="`)

	s.edit("gateway.yaml", "state_dir: state", "state_dir: stat")
	s.ledger(1, "there is no store", "list")
	absent(t, s.path("stat"))
	s.edit("gateway.yaml", "state_dir: stat", "state_dir: bank")
	s.ledger(1, "there is no store", "purge", "--app", "acme")
	absent(t, s.path("bank/LOCK"))
}

func TestLedgerBesideARunningGateway(t *testing.T) {
	s := filled(t)
	before := s.contents()
	long := strings.Repeat("too long for a socket ", 6)
	succeed(t, os.Rename(s.path("state"), s.path(long)))
	s.edit("gateway.yaml", "state_dir: state", fmt.Sprintf("state_dir: %q", long))
	s.serve().kill() // which leaves its socket
	s.ledger(0, "", "check")
	gateway := s.serve()
	if mode := testkit.Must(os.Stat(s.path(long + "/control/socket"))).Mode(); mode.Perm() != 0o600 {
		t.Errorf("the socket has mode %s", mode)
	}
	launch(t, "serve", "-c", s.path("gateway.yaml")).expectExit(t, 1, "in use")

	matches(t, s.ledger(0, "", "export", s.path("backup")), `exported: 3 tasks, 604 events, (9|1[0-3]) records`) // the gateway adds two for its audit chain, and two for its routes
	matches(t, s.ledger(0, "", "purge", "--app", "acme"), "removed: 2 task logs")
	matches(t, s.ledger(0, "", "import", s.path("backup")), "imported: 2 tasks, 603 events, 5 records\nalready there: 1 tasks, 1 events, [4-8] records")
	if after := s.contents(); after != before {
		t.Errorf("got %s", after)
	}
	if got := s.send(testbed.Sign(s.partner, "GET", "/http/x", "")); got.StatusCode != 404 {
		t.Errorf("the gateway answers %s", got.Status)
	}
	_ = gateway.Process.Signal(syscall.SIGTERM)
	gateway.expectExit(t, 0, "")
	absent(t, s.path(long+"/control"))
}

func TestLedgerMovesToRedisUnderANewKey(t *testing.T) {
	s := filled(t)
	before := s.contents()
	s.write("new.key", strings.Repeat("ab", 16))
	s.edit("gateway.yaml", "    - bank/ledger.key", "    - new.key\n    - bank/ledger.key")
	matches(t, s.ledger(0, "", "check"), `\w{8} +0 +0 +ledger.keys\[0\]\n\w{8} +604 +9 +ledger.keys\[1\]\n$`)
	s.ledger(0, "", "export", s.path("backup"))

	s.edit("gateway.yaml", "\n    - bank/ledger.key", "")
	matches(t, s.ledger(1, "problems found: 613", "check"), `\w{8} +604 +9 +missing\n$`)
	s.ledger(1, "not in ledger.keys", "export", s.path("second"))
	absent(t, s.path("*second*"))

	redis := testkit.StartRedis(t, testkit.Durable, testkit.GatewayUser)
	s.write("password", "the-password")
	s.edit("gateway.yaml", "state_dir: state", "redis: {addresses: ['"+redis.Address+"'], username: gateway, password_file: password}")
	s.ledger(1, "not in ledger.keys", "import", s.path("backup"))
	matches(t, redis.CLI("dbsize"), `^0\n`)
	s.edit("gateway.yaml", "- new.key", "- new.key\n    - bank/ledger.key")
	matches(t, s.ledger(0, "", "import", s.path("backup")), "imported: 3 tasks, 604 events, 9 records")
	matches(t, s.ledger(0, "", "import", s.path("backup")), "imported: 0 tasks, 0 events, 0 records")

	s.edit("gateway.yaml", "\n    - bank/ledger.key", "")
	matches(t, s.ledger(0, "", "check"), `\w{8} +604 +10 +ledger.keys\[0\]\n$`) // with the imports, which wait for the audit log
	if after := s.contents(); after != before {
		t.Errorf("got %s", after)
	}
	logKey := strings.TrimSpace(redis.CLI("keys", "*log:/a2a/ long"))
	if traces := redis.CLI("keys", "*nonces*") + redis.CLI("hget", logKey, "watched"); strings.TrimSpace(traces) != "" {
		t.Errorf("the commands left %q", traces)
	}
	s.withBooks(func(b *books) {
		if _, result, err := b.begin("acme", "done"); err != nil || result == nil || result.Status != 201 {
			t.Errorf("a settled key gives %v, %v", result, err)
		}
		b.keys.Lease = time.Hour // within which a holder would count as alive
		if _, _, err := b.begin("acme", "pending"); !errors.Is(err, idempotency.ErrUnknown) {
			t.Errorf("a pending key gives %v", err)
		}
	})
	s.serve().stderr.Await(t, "the nonce store was lost")
}

func TestLedgerImportRefusesAllButAWholeExport(t *testing.T) {
	s := filled(t)
	s.ledger(0, "", "export", s.path("backup"))
	s.ledger(1, "never overwritten", "export", s.path("backup"))
	if mode := testkit.Must(os.Stat(s.path("backup"))).Mode(); mode != 0o600 {
		t.Errorf("the export has mode %s", mode)
	}
	whole := testkit.Must(os.ReadFile(s.path("backup")))
	text := string(testkit.Must(testkit.Must(zstd.NewReader(nil)).DecodeAll(whole, nil)))
	lines, encoder := slices.Collect(strings.Lines(text)), testkit.Must(zstd.NewWriter(nil))
	pack := func(parts ...string) []byte { return encoder.EncodeAll([]byte(strings.Join(parts, "")), nil) }
	without := func(i int) []byte { return pack(slices.Delete(slices.Clone(lines), i, i+1)...) }
	replaced := func(old, next string) []byte { return pack(strings.Replace(text, old, next, 1)) }

	s.edit("gateway.yaml", "state_dir: state", "state_dir: restored")
	for _, bad := range []struct {
		content []byte
		says    string
	}{
		{nil, "cut short"},
		{whole[:len(whole)/2], "cut short"},
		{whole[:len(whole)-1], "cut short"},
		{without(len(lines) - 1), "cut short"},
		{without(1), "was altered"},
		{without(100), "lacks event"},
		{without(slices.IndexFunc(lines, func(l string) bool { return strings.HasPrefix(l, `{"log"`) }) - 1), "out of place"},
		{replaced(`"waiting"`, `"finished"`), "was altered"},
		{replaced(`key acme `, `key evil `), "damaged or misplaced"},
		{replaced(`"version":1`, `"version":2`), "has format 2"},
		{bytes.Repeat(whole, 2), "after its footer"},
		{[]byte(text), "not a ledger export"},
	} {
		s.ledger(1, bad.says, "import", s.write("bad", string(bad.content)))
		absent(t, s.path("restored"))
	}

	// The wait for lost nonces runs from the gateway's start, under the window of that time.
	s.edit("gateway.yaml", "clock_window: 5m", "clock_window: 1s")
	s.ledger(0, "", "import", s.path("backup"))
	s.edit("gateway.yaml", "clock_window: 1s", "clock_window: 5m")
	s.withBooks(func(b *books) {
		if err := b.UseNonce(t.Context(), "acme", [16]byte{}, time.Now().Add(4*time.Minute).Unix()); !errors.Is(err, ledger.ErrForgotten) {
			t.Errorf("a restored store answers %v", err)
		}
	})
}

func TestLedgerPurge(t *testing.T) {
	s := filled(t)
	s.ledger(2, "an app's ID", "purge", "--app", "")
	const counts = ": 2 task logs, 603 events, 3 task owners, 2 idempotency keys\n.*: 1 contexts"
	matches(t, s.ledger(0, "", "purge", "--app", "acme", "--dry-run"), "would remove"+counts)
	matches(t, s.ledger(0, "", "purge", "--app", "acme"), "removed"+counts)
	matches(t, s.ledger(0, "", "purge", "--app", "acme"), "^[^1-9]+$")
	matches(t, s.ledger(0, "", "check"), "checked: 1 tasks, 1 events, 5 records") // with the purges, which wait for the audit log
	s.ledger(0, "still in the config", "purge", "--app", "demo-partner")
	s.withBooks(func(b *books) {
		for _, app := range []string{"acme", "acme2"} {
			if err := b.claim(owners.Context("/a2a/", "c"), app); !errors.Is(err, owners.ErrNotOwner) {
				t.Errorf("%s claims the purged context: %v", app, err)
			}
		}
		_, err := b.owners.Check(t.Context(), owners.Context("/b/", "c"), identity.Principal{App: "acme2"})
		succeed(t, err)
	})
}
