package dispatch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/services/dispatch/internal/wire"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// newDispatcher has no jobs running, so a test works on a task as the job that it chooses.
func newDispatcher(t *testing.T, worker http.HandlerFunc) *Dispatcher {
	quiet := slog.New(slog.DiscardHandler)
	db := testkit.Must(database.Open(config.Database{File: filepath.Join(t.TempDir(), "db")}, vault.New(vault.Key{1}), quiet))
	t.Cleanup(func() { _ = db.Close() })
	testkit.Must(db.Migrate(t.Context()))
	mux := http.NewServeMux()
	mux.Handle("/work", worker)
	mux.HandleFunc(upstreamctx.AuthorityPath, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"allowed":true}`) })
	others := httptest.NewServer(mux)
	t.Cleanup(others.Close)
	at, d := testkit.Must(url.Parse(others.URL+"/work")), New(db, quiet)
	apply, _, err := d.Configure(&config.Gateway{Voucher: new(upstreamctx.MasterKey).For, Services: config.Services{Dispatch: &config.Dispatch{
		Base: at, Authority: config.Authority{URLs: []string{"http://" + testkit.FreeAddress(), others.URL}},
		Operations: map[string]*config.Operation{"op": {Name: "op", Worker: at, Fenced: true, Attempts: 5, Timeout: time.Minute}},
	}}})
	testkit.Must(apply, err)()
	return d
}

func submission(app, tenant, operation, key, text string) Submission {
	return Submission{
		Operation: operation, Caller: identity.Caller{Principal: identity.Principal{App: app, Tenant: tenant}}, Key: key,
		Message: wire.Message{ID: time.Now().String(), Parts: []wire.Part{{Text: text}}},
	}
}

func TestAKeyNamesOneTaskOfOnePartnerTenantAndOperation(t *testing.T) {
	d := newDispatcher(t, http.NotFound)
	var ids sync.Map
	var senders sync.WaitGroup
	for i := range 50 {
		scope := [][4]string{{"a", "t", "op", "k"}, {"b", "t", "op", "k"}, {"a", "u", "op", "k"}, {"a", "t", "other", "k"}, {"a", "t", "op", "l"}}[i%5]
		senders.Go(func() {
			ids.Store(testkit.Must(d.Submit(t.Context(), submission(scope[0], scope[1], scope[2], scope[3], "x"))), nil)
		})
	}
	senders.Wait()
	var tasks, jobs int
	for range ids.Range {
		tasks++
	}
	if testkit.Must(d.db.One(t.Context(), database.SQL(`SELECT count(*) FROM river_job`), &jobs)); tasks != 5 || jobs != 5 {
		t.Errorf("%d tasks and %d jobs", tasks, jobs)
	}
	colleague := submission("a", "t", "op", "k", "x")
	colleague.Caller.Subject = "another"
	for _, s := range []Submission{submission("a", "t", "op", "k", "y"), colleague} {
		if _, err := d.Submit(t.Context(), s); !errors.Is(err, errConflict) {
			t.Errorf("%+v: %v", s, err)
		}
	}
}

func TestAnOldGenerationWritesNoResult(t *testing.T) {
	arrived, answers := make(chan bool), map[int]chan string{1: make(chan string), 2: make(chan string)}
	d := newDispatcher(t, func(w http.ResponseWriter, r *http.Request) {
		var request wire.Request
		_ = json.NewDecoder(r.Body).Decode(&request)
		arrived <- true
		_, _ = fmt.Fprintf(w, `{"end":"completed","text":%q}`, <-answers[request.Attempt])
	})
	other := New(d.db, d.log) // from which the first hears no news
	other.current.Store(d.current.Load())
	id, ended := testkit.Must(d.Submit(t.Context(), submission("a", "", "op", "k", "x"))), make(chan time.Duration)
	for serial, each := range []*Dispatcher{d, other} {
		go func() { ended <- each.work(t.Context(), database.Job{Row: id, Serial: int64(serial + 1)}) }()
		<-arrived
	}
	answers[1] <- "stale"
	<-ended
	if again := d.work(t.Context(), database.Job{Row: id, Serial: 1}); again != 0 || testkit.Must(d.get(t.Context(), id)).Phase != Queued {
		t.Fatal("the old job has ended the task, or wants it back")
	}
	answers[2] <- "fresh"
	if again := <-ended; again != 0 || testkit.Must(d.get(t.Context(), id)).Text != "fresh" {
		t.Error("the new generation's result does not stand")
	}
}

func TestALongHistoryIsPagedAndReadWhole(t *testing.T) {
	const chunks = 300
	d := newDispatcher(t, func(w http.ResponseWriter, _ *http.Request) {
		for i := range chunks {
			_, _ = fmt.Fprintf(w, `{"artifact":{"artifactId":"a","append":%t,"parts":[{"data":{"n":1234567890123456789%d,"pad":%q}}]}}`+"\r\n\n", i > 0, i, strings.Repeat("x", 500))
		}
		_, _ = io.WriteString(w, `{"end":"completed"}`)
	})
	id := testkit.Must(d.Submit(t.Context(), submission("a", "", "op", "k", strings.Repeat("y", 2*pageSize))))
	d.work(t.Context(), database.Job{Row: id})
	stored, shown := testkit.Must(d.get(t.Context(), id)), testkit.Must(d.Show(t.Context(), id)).Task
	if stored.Pages < 3 || stored.TailSize > pageSize || len(shown.Artifacts[0].Parts) != chunks || len(testkit.Must(d.messages(t.Context(), stored))) != 1 ||
		!strings.Contains(string(testkit.Must(json.Marshal(shown))), `"n":1234567890123456789299,`) {
		t.Errorf("%d pages, and %d parts", stored.Pages, len(shown.Artifacts[0].Parts))
	}

	d.current.Load().Retention = -time.Second
	waiting := testkit.Must(d.Submit(t.Context(), submission("a", "", "op", "l", "x")))
	forgotten := testkit.Must(d.begin(t.Context(), submission("a", "", "op", "m", "x")))
	testkit.Must(d.update(t.Context(), forgotten, func(t *task) error {
		t.advance(wire.Report{End: wire.Input, NoEffect: true}, nil)
		return nil
	}))
	if err := d.purge(t.Context()); err != nil || testkit.Must(d.db.One(t.Context(), database.SQL(`SELECT 1 FROM task_pages`), new(int))) {
		t.Errorf("its pages outlast it: %v", err)
	} else if _, err := d.get(t.Context(), id); !errors.Is(err, a2a.ErrTaskNotFound) || testkit.Must(d.get(t.Context(), waiting)).Phase != Queued {
		t.Errorf("after the purge: %v", err)
	} else if state := testkit.Must(d.get(t.Context(), forgotten.ID)).State; state != a2a.TaskStateCanceled {
		t.Errorf("a task that was never answered is %s", state)
	}
}

func TestAWorkersBadAnswerIsNamed(t *testing.T) {
	for body, says := range map[string]string{
		"":                                    "cut before its end",
		`{"progress":"half"}` + "\n":          "cut before its end",
		"<html>":                              "not a line of JSON",
		`{"end":"done"}`:                      "an end other than",
		`{"end":"step","progress":"x"}`:       "must have one of",
		`{"artifact":{"artifactId":"a"}}`:     "lacks its artifactId or parts",
		strings.Repeat(" ", wire.MaxReport+1): "over 8 MiB",
		`{"artifact":{"artifactId":"a","append":true,"parts":[{"text":"x"}]}}`:          "has not begun",
		`{"end":"step","checkpoint":"` + strings.Repeat("x", wire.MaxCheckpoint) + `"}`: "over 64 KiB",
		strings.Repeat(`{"progress":"x"}`+"\n", 100):                                    "over 64 MiB",
	} {
		err := (&answer{room: 1000}).read(context.Background(), strings.NewReader(body), func([]wire.Report) error { return nil })
		if missed, ok := errors.AsType[*miss](err); !ok || !missed.sent || !strings.Contains(missed.problem, says) {
			t.Errorf("%.50q: %v", body, err)
		}
	}
}
