package benchmark

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/protocol/upstreamctx"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
	"github.com/qifeng-gateway/qifeng/services/dispatch"
	"github.com/qifeng-gateway/qifeng/services/dispatch/worker"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// A dispatcher has a worker that repeats each message, and a stand-in for the gateway that allows each step. It calls both by HTTP.
type dispatcher struct {
	*dispatch.Dispatcher
	db     *database.DB
	others *httptest.Server
	done   func()
}

// These have the size of a usual message, and of the gateway's terms for a usual caller, which do not compress.
var text, terms = strings.Repeat("x", 300), func() (random string) {
	for len(random) < 600 {
		random += rand.Text()
	}
	return random
}()

func openDispatcher(_ context.Context, s *site) (subject, error) {
	var master upstreamctx.MasterKey
	_, _ = rand.Read(master[:])
	mux := http.NewServeMux()
	d := &dispatcher{Dispatcher: dispatch.New(s.db, quiet), db: s.db, others: httptest.NewServer(mux)}
	at := &url.URL{Scheme: "http", Host: d.others.Listener.Addr().String(), Path: "/work"}
	echo, err := worker.Handler(worker.Options{
		Behind: behind.Options{Keys: []behind.Key{behind.Key(master.For(at.Host))}, Audience: at.Host},
		Step: func(_ context.Context, job *worker.Job) (worker.Outcome, error) {
			d.done()
			return worker.Completed(worker.Artifact{ID: "echo", Parts: []worker.Part{{Text: job.Text()}}}), nil
		},
	})
	apply, _, configErr := d.Configure(&config.Gateway{Voucher: master.For, Services: config.Services{Dispatch: &config.Dispatch{
		Base: at, Authority: config.Authority{URLs: []string{d.others.URL}}, Lease: 10 * time.Second, Concurrency: concurrency, Retention: time.Hour,
		Operations: map[string]*config.Operation{"echo": {Name: "echo", Worker: at, Attempts: 10, Timeout: time.Minute}},
	}}})
	if err = errors.Join(err, configErr); err != nil {
		d.close()
		return nil, err
	}
	apply()
	mux.Handle(at.Path, echo)
	mux.HandleFunc(upstreamctx.AuthorityPath, allow)
	return d, nil
}

func allow(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // the dispatcher reports a failure
	_ = json.NewEncoder(w).Encode(upstreamctx.Answer{Allowed: true})
}

func (d *dispatcher) add(ctx context.Context) (int, error) {
	_, err := d.Submit(ctx, dispatch.Submission{
		Operation: "echo", Caller: identity.Caller{Principal: identity.Principal{App: "bench", Subject: "alice"}},
		Terms: terms, Message: worker.Message{ID: rand.Text(), Parts: []worker.Part{{Text: text}}},
	})
	return 1, err
}

func (d *dispatcher) work(ctx context.Context, done func()) error {
	d.done = done
	return d.Run(ctx)
}

func (d *dispatcher) finished(ctx context.Context) (n int64, _ error) {
	_, err := d.db.One(ctx, database.SQL(`SELECT count(*) FROM tasks WHERE phase = $1 AND state = $2`, dispatch.Ended, a2a.TaskStateCompleted), &n)
	return n, err
}

func (d *dispatcher) close() { d.others.Close() }
