package worker

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/emmansun/gmsm/sm3"

	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
	"github.com/qifeng-gateway/qifeng/services/dispatch/internal/wire"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

func TestFence(t *testing.T) {
	t.Run("SQLite", func(t *testing.T) {
		db := testkit.Must(database.OpenSQLite(filepath.Join(t.TempDir(), "books")))
		testFence(t, db, func() bool { return db.Stats().WaitCount > 0 })
	})
	t.Run("PostgreSQL", func(t *testing.T) {
		db := testkit.Must(sql.Open("pgx", testkit.StartPostgres(t).URL))
		testFence(t, db, func() bool { return db.QueryRow(`SELECT 1 FROM pg_locks WHERE NOT granted`).Scan(new(int)) == nil })
	})
}

func testFence(t *testing.T, db *sql.DB, someoneWaits func() bool) {
	defer func() { _ = db.Close() }()
	testkit.Must(db.Exec(FenceTable))
	// pass returns the verdict of the check, with its transaction still open.
	pass := func(key string, generation int64, step int) (string, *sql.Tx) {
		tx := testkit.Must(db.Begin())
		job := &Job{Request: wire.Request{IdempotencyKey: key, Generation: 1e12 + generation, Step: step, Undo: step == 0}}
		switch repeated, err := job.Fence(t.Context(), tx); {
		case errors.Is(err, ErrFenced):
			return "refused", tx
		case err != nil:
			return err.Error(), tx
		case repeated:
			return "repeated", tx
		}
		return "acts", tx
	}
	commit := func(key string, generation int64, step int) string {
		verdict, tx := pass(key, generation, step)
		_ = tx.Commit()
		return verdict
	}
	for _, c := range []struct {
		key        string
		generation int64
		step       int // 0 is the undo
		want       string
	}{
		{"old comes first", 1, 1, "acts"}, {"old comes first", 2, 1, "repeated"}, {"old comes first", 3, 1, "repeated"}, {"old comes first", 4, 2, "acts"},
		{"old comes last", 2, 1, "acts"}, {"old comes last", 1, 1, "refused"}, {"old comes last", 2, 1, "repeated"},
		{"undo overtakes", 2, 0, "acts"}, {"undo overtakes", 1, 1, "refused"}, {"undo overtakes", 3, 0, "repeated"}, {"undo overtakes", 4, 1, "refused"},
		{"restored", 1, 1, "acts"}, {"restored", 2, 2, "acts"}, {"restored", 3, 1, "repeated"}, {"restored", 4, 2, "repeated"},
	} {
		if got := commit(c.key, c.generation, c.step); got != c.want {
			t.Errorf("%+v: %s", c, got)
		}
	}

	// A takeover comes after the old check has passed. The new generation waits to see what the old one does.
	for want, end := range map[string]func(*sql.Tx) error{"repeated": (*sql.Tx).Commit, "acts": (*sql.Tx).Rollback} {
		_, old := pass(want, 1, 1)
		verdict := make(chan string)
		go func() { verdict <- commit(want, 2, 1) }()
		testkit.Eventually(t, "the new generation waits", someoneWaits)
		if err, got := end(old), <-verdict; err != nil || got != want {
			t.Errorf("want %s, got %s, %v", want, got, err)
		}
	}
}

func TestOnlyTheDispatcherIsServed(t *testing.T) {
	handler := testkit.Must(Handler(Options{Behind: behind.Options{Keys: []behind.Key{{1}}, Audience: "worker"}, Step: func(_ context.Context, job *Job) (Outcome, error) {
		return Completed(), errors.New("the secret of " + job.Text())
	}}))
	const body = `{"messages":[{"parts":[{"text":"x"}]}]}`
	for _, c := range []struct {
		key    upstreamctx.Key
		signed map[string]string
		want   string
	}{
		{upstreamctx.Key{1}, map[string]string{wire.Mark.Header: wire.Mark.Value}, `{"end":"retry","text":"see the worker's log"}`},
		{upstreamctx.Key{1}, nil, "serves only the bank's own service"}, // as a route of the gateway's would send it
		{upstreamctx.Key{2}, map[string]string{wire.Mark.Header: wire.Mark.Value}, "context"},
	} {
		request, answer := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), httptest.NewRecorder()
		request.Header.Set(wire.Mark.Header, wire.Mark.Value)
		request.Header.Set(upstreamctx.Header, upstreamctx.NewSigner(c.key).Sign(upstreamctx.Request{
			Audience: "worker", Method: http.MethodPost, Target: "/", Header: c.signed, BodyDigest: sm3.Sum([]byte(body)),
		}))
		if handler.ServeHTTP(answer, request); !strings.Contains(answer.Body.String(), c.want) {
			t.Errorf("%+v: %s", c, answer.Body)
		}
	}
}
