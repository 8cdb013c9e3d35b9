package ledgerops

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/storerpc"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/test/teststore"
	"github.com/qifeng-gateway/qifeng/ledger"
	"github.com/qifeng-gateway/qifeng/ledger/pebblestore"
	"github.com/qifeng-gateway/qifeng/ledger/redisstore"
)

var keys = vault.New(vault.Key{1})

// A bed is a store as both a gateway and a command have it.
type bed struct {
	Ledger
	t       *testing.T
	store   ledger.Store
	book    *tasklog.Book
	reports testkit.Log
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newBed(t *testing.T, store ledger.Store) *bed {
	t.Cleanup(func() { _ = store.Close() })
	b := &bed{t: t, store: store, book: &tasklog.Book{Logs: store, Vault: keys, Retention: time.Hour, MaxEvents: 1e6, MaxBytes: 1e9, Lease: time.Minute}}
	b.Ledger = Ledger{store, keys, func(err error) { _, _ = fmt.Fprintln(&b.reports, err) }}
	return b
}

// onPebble reaches the store through the control socket.
func onPebble(t *testing.T, dir string) (b *bed, stop func()) {
	b = newBed(t, testkit.Must(pebblestore.Open(dir, pebblestore.Options{Logger: new(testkit.Log).Logger()})))
	stopControl := testkit.Must(storerpc.Serve(dir, b.store))
	client := testkit.Must(storerpc.Dial(dir))
	b.Store, stop = client, func() {
		stopControl()
		succeed(t, errors.Join(client.Close(), b.store.Close()))
	}
	t.Cleanup(stop)
	return b, stop
}

func pebbleBed(t *testing.T) *bed {
	b, _ := onPebble(t, t.TempDir())
	return b
}

func onEachStore(t *testing.T, test func(t *testing.T, fresh func() *bed)) {
	t.Run("pebble", func(t *testing.T) { test(t, func() *bed { return pebbleBed(t) }) })
	t.Run("redis", func(t *testing.T) {
		redis, beds := testkit.StartRedis(t, testkit.Durable), 0
		test(t, func() *bed {
			beds++
			return newBed(t, testkit.Must(redisstore.Open(redisstore.Options{Addresses: []string{redis.Address}, Prefix: fmt.Sprint(beds)})))
		})
	})
}

func task(id string) tasklog.Task { return tasklog.Task{Route: "/a2a/", ID: id} }

// record adds events to a task of the app, or of nobody.
func (b *bed) record(app, id string, events int, state ledger.State) {
	ctx := b.t.Context()
	if app != "" {
		table := owners.Table{Rows: vault.Table[owners.Entry]{Records: b.store, Vault: keys}, Retention: time.Hour}
		succeed(b.t, table.Claim(ctx, owners.Task("/a2a/", id), owners.Entry{Owner: identity.Principal{App: app}}))
	}
	w := testkit.Must(b.book.Acquire(ctx, task(id)))
	for i := range events {
		if succeed(b.t, w.Add(&tasklog.Event{Event: sse.Event{Data: fmt.Append(nil, i)}})); i%500 == 499 {
			succeed(b.t, w.Commit(ctx))
		}
	}
	succeed(b.t, w.Release(ctx, state, 0))
}

func (b *bed) export() *Archive {
	var file bytes.Buffer
	testkit.Must(b.Export(b.t.Context(), &file, false))
	return testkit.Must(Validate(b.t.Context(), bytes.NewReader(file.Bytes()), keys))
}

// contents are the tasks and their events.
func (b *bed) contents() (all []any) {
	succeed(b.t, b.List(b.t.Context(), "", func(s Summary) error {
		s.Expires = s.Expires.Truncate(time.Millisecond)
		all = append(all, s)
		return b.Show(b.t.Context(), task(s.ID), func(e tasklog.Event) error {
			all = append(all, e)
			return nil
		})
	}))
	return all
}

func (b *bed) reported(texts ...string) {
	b.t.Helper()
	got := b.reports.String()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			b.t.Errorf("no report says %s:\n%s", text, got)
		}
	}
	if strings.Count(got, "\n") != len(texts) {
		b.t.Errorf("want %d reports:\n%s", len(texts), got)
	}
}

var errInterrupted = errors.New("interrupted")

// An interrupted store takes only so many writes.
type interrupted struct {
	Store
	left int
}

func (s *interrupted) over() bool { s.left--; return s.left < 0 }

func (s *interrupted) Append(ctx context.Context, c *ledger.Change) error {
	if s.over() {
		return errInterrupted
	}
	return s.Store.Append(ctx, c)
}

func (s *interrupted) DeleteLog(ctx context.Context, name string) error {
	if s.over() {
		return errInterrupted
	}
	return s.Store.DeleteLog(ctx, name)
}

func (s *interrupted) Swap(ctx context.Context, name string, old []byte, next ledger.Record) ([]byte, error) {
	if s.over() {
		return nil, errInterrupted
	}
	return s.Store.Swap(ctx, name, old, next)
}

func (b *bed) interruptedAfter(writes int) *Ledger {
	return &Ledger{&interrupted{b.Store, writes}, keys, b.Report}
}

func TestImportGoesOnAfterAnInterruptionAtEachWrite(t *testing.T) {
	source := pebbleBed(t)
	source.record("a", "empty", 0, ledger.Lost)
	source.record("a", "long", 1030, ledger.Finished)
	source.record("a", "running", 2, ledger.Recording)
	archive, want := source.export(), source.contents()
	onEachStore(t, func(t *testing.T, fresh func() *bed) {
		for writes := range 8 {
			b := fresh()
			if _, err := b.interruptedAfter(writes).Import(t.Context(), archive); !errors.Is(err, errInterrupted) {
				t.Fatalf("after %d writes: %v", writes, err)
			}
			if orphans := testkit.Must(b.store.Orphans(t.Context())); len(orphans) > 0 {
				t.Errorf("after %d writes, %q would be taken over", writes, orphans)
			}
			if head, err := b.book.Head(t.Context(), task("long"), envelope.Cursor{}); err == nil && head.Last.Seq%1030 != 0 {
				t.Errorf("after %d writes, a gateway sees %+v", writes, head)
			}
			testkit.Must(b.Import(t.Context(), archive))
			if !reflect.DeepEqual(b.contents(), want) {
				t.Errorf("after %d writes and a second run, the store differs", writes)
			}
			if orphans := testkit.Must(b.store.Orphans(t.Context())); fmt.Sprint(orphans) != "[/a2a/ running]" {
				t.Errorf("the orphans are %q", orphans)
			}
			b.reported()
		}
	})
}

func TestHalfAnImportIsSafeFromARestartedGateway(t *testing.T) {
	source, other, dir := pebbleBed(t), pebbleBed(t), t.TempDir()
	source.record("a", "long", 600, ledger.Finished)
	other.record("a", "long", 600, ledger.Finished)
	b, stop := onPebble(t, dir)
	_, _ = b.interruptedAfter(2).Import(t.Context(), source.export())
	stop()

	b, _ = onPebble(t, dir)
	if _, err := b.book.Acquire(t.Context(), task("long")); !errors.Is(err, tasklog.ErrImporting) {
		t.Errorf("a recorder gets %v", err)
	}
	testkit.Must(b.Import(t.Context(), other.export()))
	if orphans := testkit.Must(b.store.Orphans(t.Context())); len(orphans) > 0 {
		t.Errorf("%q stay orphans", orphans)
	}
	testkit.Must(b.Check(t.Context()))
	b.reported("another history", "half imported")
	if testkit.Must(b.Import(t.Context(), source.export())); !reflect.DeepEqual(b.contents(), source.contents()) {
		t.Error("the store differs")
	}
}

func TestImportKeepsWhatTheStoreHas(t *testing.T) {
	source := pebbleBed(t)
	for _, id := range []string{"diverged", "grown", "theirs"} {
		source.record("a", id, 2, ledger.Waiting)
	}
	archive := source.export()
	onEachStore(t, func(t *testing.T, fresh func() *bed) {
		b := fresh()
		b.record("a", "diverged", 3, ledger.Waiting)
		b.record("b", "theirs", 0, ledger.Recording)
		testkit.Must(b.Import(t.Context(), archive))
		b.reported(`diverged" is not imported: in the store it has another history`, `theirs" is not imported: in the store it has another owner`)
		b.record("a", "grown", 1, ledger.Finished)
		want := b.contents()
		done := testkit.Must(b.Import(t.Context(), archive))
		if done != (Imported{Present: Counts{1, 2, 3}, Conflicting: Counts{2, 4, 0}}) || len(want) != 9 || !reflect.DeepEqual(b.contents(), want) {
			t.Errorf("got %+v and %+v", done, b.contents())
		}
	})
}

func TestImportSkipsWhatHasExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, b := newBed(t, teststore.Open(t)), newBed(t, teststore.Open(t))
		source.book.Retention = time.Second
		source.record("a", "brief", 1, ledger.Finished)
		testkit.Must(source.store.Swap(t.Context(), "brief", nil, vault.Table[int]{Vault: keys}.Seal("brief", 1, time.Now().Add(time.Second)).Record))
		archive := source.export()
		time.Sleep(1100 * time.Millisecond)
		if done := testkit.Must(b.Import(t.Context(), archive)); done != (Imported{Added: Counts{Records: 1}, Expired: Counts{1, 1, 1}}) {
			t.Errorf("got %+v", done)
		}
	})
}

// A busy store has a gateway that writes before each read.
type busy struct {
	Store
	write func()
}

func (s busy) Read(ctx context.Context, name string, after envelope.Cursor, limit int) (ledger.Log, []ledger.Entry, error) {
	s.write()
	return s.Store.Read(ctx, name, after, limit)
}

func TestExportStopsAtTheHeadThatItFirstSaw(t *testing.T) {
	onEachStore(t, func(t *testing.T, fresh func() *bed) {
		source, b, tasks := fresh(), fresh(), 0
		source.record("a", "growing", 600, ledger.Waiting)
		source.Store = busy{source.Store, func() {
			tasks++
			source.record("a", "growing", 1, ledger.Waiting)
			source.record("a", fmt.Sprint(tasks), 1, ledger.Waiting)
		}}
		if done := testkit.Must(b.Import(t.Context(), source.export())); done.Added != (Counts{1, 601, 1}) {
			t.Errorf("got %+v", done)
		}
		testkit.Must(source.Check(t.Context()))
		source.reported()
	})
}

func TestCheckNamesEachDamageAndGoesOn(t *testing.T) {
	onEachStore(t, func(t *testing.T, fresh func() *bed) {
		b, ctx := fresh(), t.Context()
		spoil := func(id string, last envelope.Cursor, entries ...ledger.Entry) {
			head := testkit.Must(b.store.Acquire(ctx, task(id).Name(), ledger.Epoch{}, time.Minute, time.Time{}))
			change := &ledger.Change{Name: task(id).Name(), After: head.Last, Entries: entries, Log: head, Release: true}
			change.Log.Last = last
			succeed(t, b.store.Append(ctx, change))
		}
		for _, id := range []string{"altered", "gap", "head", "whole"} {
			b.record("a", id, 3, ledger.Finished)
		}
		b.record("", "stray", 1, ledger.Finished)
		spoil("altered", envelope.Cursor{Seq: 4}, ledger.Entry{Cursor: envelope.Cursor{Seq: 4}, Data: keys.Seal(nil, []byte{0, 0}, nil)})
		spoil("gap", envelope.Cursor{Seq: 5})
		spoil("head", envelope.Cursor{Seq: 3})
		testkit.Must(b.store.Swap(ctx, "key a 00", nil, ledger.Record{Value: []byte("x"), Expires: time.Now().Add(time.Hour)}))

		if census := testkit.Must(b.Check(ctx)); census.Counts != (Counts{5, 14, 5}) {
			t.Errorf("got %+v", census)
		}
		b.reported(`record "key a 00"`, `-4 of task "/a2a/ altered"`, `gap" lacks event 4 of 5`, `head" ends at`, `stray" has no owner`)

		var file bytes.Buffer
		if _, err := b.Export(ctx, &file, false); !errors.Is(err, ErrDamage) {
			t.Errorf("an export gives %v", err)
		}
		file.Reset()
		testkit.Must(b.Export(ctx, &file, true))
		if done := testkit.Must(fresh().Import(ctx, testkit.Must(Validate(ctx, bytes.NewReader(file.Bytes()), keys)))); done.Added != (Counts{1, 3, 4}) {
			t.Errorf("without the damage, got %+v", done)
		}

		_ = b.store.Close()
		if _, err := b.Check(ctx); err == nil || IsDamage(err) {
			t.Errorf("a closed store gives %v", err)
		}
	})
}

func TestPurgeGoesOnAfterAnInterruptionAtEachWrite(t *testing.T) {
	onEachStore(t, func(t *testing.T, fresh func() *bed) {
		for writes := range 4 {
			b := fresh()
			b.record("b", "stays", 1, ledger.Finished)
			want := b.contents()
			b.record("a", "1", 1, ledger.Finished)
			b.record("a", "2", 1, ledger.Recording)
			if _, err := b.interruptedAfter(writes).Purge(t.Context(), Purge{App: "a"}); !errors.Is(err, errInterrupted) {
				t.Fatalf("after %d writes: %v", writes, err)
			}
			testkit.Must(b.Purge(t.Context(), Purge{App: "a"}))
			if census := testkit.Must(b.Check(t.Context())); census.Counts != (Counts{1, 1, 1}) || !reflect.DeepEqual(b.contents(), want) {
				t.Errorf("after %d writes, %+v is left", writes, census)
			}
		}
	})
}

func TestDamagedOwnerHidesNoTaskThatIsReconciling(t *testing.T) {
	b, ctx := pebbleBed(t), t.Context()
	testkit.Must(b.store.Swap(ctx, string(owners.Task("/a2a/", "a")), nil, ledger.Record{Value: []byte("noise"), Expires: time.Now().Add(time.Hour)}))
	succeed(t, b.owners(time.Hour).Claim(ctx, owners.Task("/a2a/", "b"), owners.Entry{Owner: identity.Principal{App: "acme"}, Standing: owners.Reconciling}))
	var ids []string
	succeed(t, b.Reconciling(ctx, func(task Unsettled) error { ids = append(ids, task.ID); return nil }))
	if b.reported(`"owner task /a2a/ a"`); fmt.Sprint(ids) != "[b]" {
		t.Errorf("listed %v", ids)
	}
}
