package ledgerops

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/state/idempotency"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
)

// The samples hold one ledger as format 1 wrote it: a Pebble folder with a table and a
// write-ahead log, Redis's keys as commands, and an export. They are never made again.
const frozen = "testdata/format-1/"

// What they hold. Nothing in them expires before 2100.
var (
	frozenCaller = identity.Caller{
		Principal: identity.Principal{App: "acme", Tenant: "华东", Subject: "alice"}, Kind: "user", Actor: "agent", Channel: "portal",
		UserType: "staff", Branch: "001", DataScope: "SELF", Customer: "C1", AuthStrength: "mfa", Roles: []string{"manager"},
		Scopes: []string{"read"}, Accounts: []string{"A1"}, Proof: "dpop", Key: "k", TokenID: "t", TokenDigest: "d", Certificate: "c", Address: "127.0.0.1",
	}
	frozenOwners = map[owners.Name]owners.Entry{
		owners.Task("/a2a/", "done"): {Owner: frozenCaller.Principal, Caller: frozenCaller, Extensions: "urn:x", Accounts: []string{"A1"}, Turns: 2},
		owners.Task("/a2a/", "live"): {Owner: frozenCaller.Principal},
		owners.Task("/mcp", "m"):     {Owner: frozenCaller.Principal, Tool: "report", Standing: owners.Reconciling},
		owners.Context("/a2a/", "c"): {Owner: frozenCaller.Principal},
	}
	frozenResult = idempotency.Result{
		Status: 200, Headers: map[string]string{"content-type": "text/plain"}, Body: []byte("余额"), Event: new("note"),
		Task: "done", After: "cursor", Accounts: []string{"A1"}, NotKept: true,
	}
	frozenRevoked = revocation.Target{Kind: revocation.Subject, ID: "bob", App: "acme"}
	frozenNonce   = [16]byte{7}
	frozenUntil   = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	compressible  = strings.Repeat("骑缝", 400)
)

func frozenKey(key string) idempotency.Scope {
	return idempotency.Scope{Caller: frozenCaller.Principal, Route: "/a2a/", Operation: "SendMessage", Key: key}
}

func TestFormat1StaysReadable(t *testing.T) {
	log := new(testkit.Log).Logger()
	t.Run("pebble", func(t *testing.T) {
		dir := t.TempDir()
		succeed(t, os.CopyFS(dir, os.DirFS(frozen+"pebble")))
		b := newBed(t, testkit.Must(pebblestore.Open(dir, pebblestore.Options{Window: time.Minute, Logger: log})))
		b.hasFrozenNonce()
		b.hasFrozenLedger()
	})
	t.Run("redis", func(t *testing.T) {
		redis := testkit.StartRedis(t, testkit.Durable)
		load := exec.Command("redis-cli", "-h", "127.0.0.1", "-p", redis.Port)
		load.Stdin = bytes.NewReader(testkit.Must(os.ReadFile(frozen + "redis.txt")))
		succeed(t, load.Run())
		b := newBed(t, testkit.Must(redisstore.Open(redisstore.Options{Addresses: []string{redis.Address}, Window: time.Minute, Logger: log})))
		b.hasFrozenNonce()
		b.hasFrozenLedger()
	})
	t.Run("export", func(t *testing.T) {
		b, file := pebbleBed(t), bytes.NewReader(testkit.Must(os.ReadFile(frozen+"export.zst")))
		testkit.Must(b.Import(t.Context(), testkit.Must(Validate(t.Context(), file, keys))))
		b.hasFrozenLedger()
	})
}

func (b *bed) same(what string, got, want any) {
	b.t.Helper()
	if !reflect.DeepEqual(got, want) {
		b.t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func (b *bed) hasFrozenNonce() {
	b.same("a used nonce", b.store.UseNonce(b.t.Context(), "acme", frozenNonce, frozenUntil.Unix()), ledger.ErrReplayed)
	b.same("a new nonce", b.store.UseNonce(b.t.Context(), "other", frozenNonce, time.Now().Unix()), nil)
}

// hasFrozenLedger reads all of it as a gateway does, and goes on with the task that was being recorded.
func (b *bed) hasFrozenLedger() {
	ctx := b.t.Context()
	b.same("the counts", testkit.Must(b.Check(ctx)).Counts, Counts{Tasks: 2, Events: 5, Records: 7})
	b.reported()
	for name, want := range frozenOwners {
		b.same(string(name), testkit.Must(b.owners(0).Look(ctx, name)), want)
	}
	revoked := testkit.Must(revocation.NewTable(b.store, keys).Read(ctx))[frozenRevoked]
	b.same("the revocation", []any{revoked.InForce(), revoked.Until, revoked.Reason}, []any{true, frozenUntil, "left"})

	retries := idempotency.New(b.store, keys, idempotency.Options{Retention: time.Hour})
	_, result, err := retries.Begin(ctx, frozenKey("settled"), envelope.Digest{1})
	b.same("a settled key", []any{result, err}, []any{&frozenResult, nil})
	_, _, err = retries.Begin(ctx, frozenKey("pending"), envelope.Digest{1})
	b.same("a pending key", err, idempotency.ErrUnknown)

	b.same("the orphans", testkit.Must(b.store.Orphans(ctx)), []string{"/a2a/ live"})
	w := testkit.Must(b.book.Acquire(ctx, task("live")))
	succeed(b.t, errors.Join(w.Add(&tasklog.Event{Event: sse.Event{Data: []byte("new")}}), w.Release(ctx, ledger.Waiting, 0)))
	var got []string
	succeed(b.t, b.List(ctx, "acme", func(s Summary) error {
		got = append(got, fmt.Sprintf("%s %s %d", s.ID, s.State, s.Bytes))
		return b.Show(ctx, task(s.ID), func(e tasklog.Event) error {
			got = append(got, fmt.Sprintf("%d %v %s:%s", e.Cursor.Seq, e.Resync, e.Type, e.Data))
			return nil
		})
	}))
	b.same("the histories", got, []string{
		"done finished 2406", "1 false :one", "2 false note:two", "3 true :" + compressible,
		"live waiting 9", "1 false :one", "2 false :two", "3 false :new",
	})
}
