package database

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
)

func open(t *testing.T, settings config.Database, keys ...vault.Key) *DB {
	keys = append(keys, vault.Key{1})
	db := testkit.Must(Open(settings, vault.New(keys[0], keys[1:]...), slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func migrated(t *testing.T, settings config.Database, keys ...vault.Key) *DB {
	db := open(t, settings, keys...)
	testkit.Must(db.Migrate(t.Context()))
	return db
}

func newFile(t *testing.T) config.Database {
	return config.Database{File: filepath.Join(t.TempDir(), "a file?#%.db")}
}

func addConsent(db *DB, id string, jobs ...Job) (bool, error) {
	insert := SQL(`INSERT INTO consents (id, subject, version, sealed) VALUES ($1, 'a', 1, $2) ON CONFLICT DO NOTHING`, id, testkit.Must(db.Seal("consents", id, "the secret of "+id)))
	return db.Commit(context.Background(), Write{Row: id, If: insert, Jobs: jobs})
}

func count(db *DB, from string) (n int) {
	testkit.Must(db.One(context.Background(), SQL(`SELECT count(*) FROM `+from), &n))
	return n
}

func TestContract(t *testing.T) {
	for name, test := range map[string]func(*testing.T, config.Database){
		"a write and its outbox are one":      testWritesAreAtomic,
		"a lapsed lease is taken over":        testTakeover,
		"schemas go forward, and never back":  testMigrations,
		"a backup moves to the other kind":    testBackups,
		"resealing frees an older ledger key": testResealing,
	} {
		t.Run("SQLite/"+name, func(t *testing.T) {
			t.Parallel()
			test(t, newFile(t))
		})
		t.Run("PostgreSQL/"+name, func(t *testing.T) {
			t.Parallel()
			test(t, config.Database{URL: testkit.StartPostgres(t).URL, Connections: 8})
		})
	}
}

func testWritesAreAtomic(t *testing.T, settings config.Database) {
	both := []*DB{migrated(t, settings), migrated(t, settings)}
	var made, firsts atomic.Int64
	var writers sync.WaitGroup
	for i := range 200 {
		writers.Go(func() {
			db, id := both[i%2], fmt.Sprint(i/2%25)
			if testkit.Must(addConsent(db, id, Job{Queue: "q", Row: id})) {
				made.Add(1)
			}
			if testkit.Must(db.FirstUse(t.Context(), id+"\x00\xff", time.Now().Add(time.Duration(i/2%25-5)*time.Hour))) {
				firsts.Add(1)
			}
		})
	}
	writers.Wait()
	db := both[0]
	if made.Load() != 25 || firsts.Load() != 25 || count(db, "river_job") != 25 {
		t.Errorf("%d writes, %d first uses and %d jobs", made.Load(), firsts.Load(), count(db, "river_job"))
	}
	if err := db.Forget(t.Context()); err != nil || count(db, "first_uses") != 20 {
		t.Errorf("%d uses are left: %v", count(db, "first_uses"), err)
	}
	_, err := db.Commit(t.Context(), Write{If: SQL(`DELETE FROM consents`), Then: []Statement{SQL(`DELETE FROM nowhere`)}, Jobs: []Job{{Queue: "q", Row: "x"}}})
	if !errors.Is(err, ErrUnavailable) || count(db, "consents") != 25 || count(db, "river_job") != 25 {
		t.Errorf("a part of a failed write stands: %v", err)
	}
}

func testTakeover(t *testing.T, settings config.Database) {
	type run struct {
		ctx   context.Context
		job   Job
		again chan time.Duration
	}
	runs := make(chan run)
	start := func(lease time.Duration) *DB {
		db := migrated(t, settings)
		var working sync.WaitGroup
		t.Cleanup(working.Wait)
		working.Go(func() {
			_ = db.Work(t.Context(), Queue{Name: "q", Concurrency: 1, Lease: lease, Work: func(ctx context.Context, job Job) time.Duration {
				r := run{ctx, job, make(chan time.Duration)}
				runs <- r
				return <-r.again
			}})
		})
		return db
	}
	slow := start(9 * time.Second) // which renews too seldom for the other
	testkit.Must(addConsent(slow, "a", Job{Queue: "q", Row: "a"}))
	old := <-runs
	start(900 * time.Millisecond)
	next := <-runs
	if next.job.Row != "a" || next.job.Serial <= old.job.Serial {
		t.Errorf("%+v took over from %+v", next.job, old.job)
	}
	if <-old.ctx.Done(); !errors.Is(context.Cause(old.ctx), errTakenOver) || next.ctx.Err() != nil {
		t.Errorf("the old run ends with %v, and the new, whose lease is renewed, with %v", context.Cause(old.ctx), next.ctx.Err())
	}
	old.again <- 0 // which must not end the new job
	next.again <- time.Millisecond
	last := <-runs
	if last.again <- 0; last.job != next.job {
		t.Errorf("%+v came back as %+v", next.job, last.job)
	}
	testkit.Eventually(t, "the job is done", func() bool { return count(slow, "river_job WHERE finalized_at IS NULL") == 0 })
}

func testMigrations(t *testing.T, settings config.Database) {
	db := open(t, settings)
	if _, err := addConsent(db, "a"); !errors.Is(err, ErrUnavailable) {
		t.Errorf("before its migration: %v", err)
	}
	var starters sync.WaitGroup
	for _, each := range []*DB{db, open(t, settings), open(t, settings)} {
		starters.Go(func() {
			if _, err := each.Migrate(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	starters.Wait()
	testkit.Must(addConsent(db, "a"))

	later := fstest.MapFS{"migrations/00099_later.sql": {Data: []byte("-- +goose Up\nALTER TABLE consents ADD COLUMN later BIGINT NOT NULL DEFAULT 7;")}}
	for _, name := range testkit.Must(fs.Glob(migrations, "migrations/*")) {
		later[name] = &fstest.MapFile{Data: testkit.Must(migrations.ReadFile(name))}
	}
	if version, err := db.migrate(t.Context(), later); version != 99 || err != nil || count(db, "consents WHERE later = 7") != 1 {
		t.Errorf("version %d: %v", version, err)
	}
	if _, err := open(t, settings).Migrate(t.Context()); !errors.Is(err, ErrUnfit) || !strings.Contains(err.Error(), "version 99") {
		t.Errorf("an older release: %v", err)
	}
}

func testBackups(t *testing.T, settings config.Database) {
	file, db := migrated(t, newFile(t)), migrated(t, settings)
	testkit.Must(addConsent(file, "a"))
	testkit.Must(addConsent(file, "b"))
	var first, second bytes.Buffer
	testkit.Must(file.Backup(t.Context(), &first))
	whole := first.String()
	lines := strings.SplitAfter(whole, "\n")
	for damaged, says := range map[string]string{
		"":                                      "not a file that",
		"\ufeff" + whole:                        "an editor has changed it",
		lines[0] + lines[1]:                     "cut short",
		lines[0] + lines[1] + lines[3]:          "has been changed",
		lines[0] + "\n" + lines[1]:              "line 2",
		strings.ReplaceAll(whole, "\n", "\r\n"): "line ends",
		strings.Replace(whole, `"version":1`, `"version":2`, 1): "has been changed",
		strings.Replace(whole, `"version"`, `"x); DROP --"`, 1): "the row is damaged",
		strings.Replace(whole, `"schema":`, `"schema":9`, 1):    "a later release",
	} {
		if _, err := db.Restore(t.Context(), strings.NewReader(damaged), nil); !strings.Contains(fmt.Sprint(err), says) || count(db, "consents") != 0 {
			t.Errorf("want %q, got %v", says, err)
		}
	}
	if rows, err := db.Restore(t.Context(), strings.NewReader(whole), nil); rows != 2 || err != nil {
		t.Fatal(rows, err)
	}
	if _, err := db.Restore(t.Context(), strings.NewReader(whole), nil); !strings.Contains(fmt.Sprint(err), "restore into an empty one") {
		t.Error(err)
	}
	testkit.Must(db.Backup(t.Context(), &second))
	if !strings.HasPrefix(second.String(), strings.Join(lines[:3], "")) || strings.Contains(whole, "secret") {
		t.Errorf("%s\nbecame\n%s", whole, &second)
	}
}

func testResealing(t *testing.T, settings config.Database) {
	testkit.Must(addConsent(migrated(t, settings), "a"))
	db := migrated(t, settings, vault.Key{2})
	testkit.Must(addConsent(db, "b"))
	if opened, resealed, err := db.Reseal(t.Context()); opened != 2 || resealed != 1 || err != nil {
		t.Fatal(opened, resealed, err)
	}
	db.vault = vault.New(vault.Key{2})
	if opened, resealed, err := db.Reseal(t.Context()); opened != 2 || resealed != 0 || err != nil {
		t.Error(opened, resealed, err)
	}
	testkit.Must(db.Commit(t.Context(), Write{If: SQL(`UPDATE consents SET id = 'c' WHERE id = 'a'`)}))
	if _, _, err := db.Reseal(t.Context()); !errors.Is(err, vault.ErrDamaged) {
		t.Errorf("a value in another's row: %v", err)
	}
}

func TestCommitsWaitForTheDisk(t *testing.T) {
	t.Parallel()
	file := newFile(t)
	if count(migrated(t, file), "pragma_synchronous WHERE synchronous = 2") != 1 || testkit.Must(os.Stat(file.File)).Mode().Perm() != 0o600 {
		t.Error("the file is not synced, or not private")
	}
	server := config.Database{URL: testkit.StartPostgres(t, "fsync=off", "synchronous_commit=off").URL, Connections: 4}
	if _, err := open(t, server).Migrate(t.Context()); !errors.Is(err, ErrUnfit) {
		t.Errorf("without fsync: %v", err)
	}
	if server.AllowUnsafe = true; count(migrated(t, server), "pg_settings WHERE name = 'synchronous_commit' AND setting = 'on'") != 1 {
		t.Error("the session does not wait")
	}
}
