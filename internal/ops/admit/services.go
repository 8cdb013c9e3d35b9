package admit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/qifeng-gateway/qifeng/internal/dev/child"
	"github.com/qifeng-gateway/qifeng/internal/dev/deployment"
	"github.com/qifeng-gateway/qifeng/internal/dev/devsetup"
	"github.com/qifeng-gateway/qifeng/internal/dev/freeport"
	"github.com/qifeng-gateway/qifeng/internal/files/keyfile"
)

// services are the dispatcher, the payment service and the asset registry, on SQLite, and the sample worker and core. The gateways reach the dispatcher through a proxy that can lose an answer.
type services struct {
	deployment.SampleAt
	dispatcher, worker, payments, assets *child.Process
	at                                   devsetup.Addresses
	loseAnswer                           atomic.Bool
	seen                                 sync.Map // tasks in the books, and drafts at the core
}

func (s *stage) configureServices(apps []map[string]string) error {
	config, v := filepath.Base(s.Config(0)), &s.services
	v.at = devsetup.FreeAddresses()
	v.dispatcher, v.worker, v.payments = s.Service("dispatch", config, v.at.Dispatch), s.Service("sample", config, v.at.Sample), s.Service("payments", config, v.at.Payments)
	v.SampleAt = deployment.SampleAt(v.worker.Address)
	v.assets = s.Service("assets", config, v.at.Assets)
	front := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", v.dispatcher.Address },
		ModifyResponse: func(r *http.Response) error {
			if strings.Contains(r.Request.URL.Path, "message:") && v.loseAnswer.Swap(false) {
				return errors.New("lost")
			}
			return nil
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }, // which cuts the connection
		Transport:    s.transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	})
	s.servers = append(s.servers, front)
	for range s.Gateways {
		s.Admins = append(s.Admins, freeport.Address())
	}
	text, err := render("services.yaml.tmpl", map[string]any{"Front": front.URL, "At": v.at, "Cases": apps, "Admins": s.Admins})
	s.Settings += string(text)
	for _, stem := range []string{"bank/proof", "bank/sample-core", "approvers/maker", "approvers/checker", "approvers/both"} {
		err = errors.Join(err, keyfile.Generate(s.Path(stem)))
	}
	directory, unrendered := render("directory.yaml.tmpl", apps)
	return errors.Join(err, unrendered, os.WriteFile(s.Path("directory.yaml"), directory, 0o644),
		s.install("payments.yaml", "payments.yaml"), os.WriteFile(s.Path("admin.token"), []byte(rand.Text()), 0o600))
}

func (v *services) start(ctx context.Context) error {
	return errors.Join(v.worker.Start(ctx), v.dispatcher.Start(ctx), v.payments.Start(ctx), v.assets.Start(ctx))
}

// booking is a message to the sample worker, with the members of its script.
func booking(operation, messageID, script string) call {
	return onDesk(post("/dispatch/message:"+operation, fmt.Sprintf(
		`{"message":{"messageId":%q,"role":"ROLE_USER","parts":[{"text":"Book it."}],"metadata":{"sample":{%s}}},"configuration":{"returnImmediately":true}}`, messageID, script)))
}

// until reads a stream up to an event with a text.
func (a *answer) until(text string) *answer {
	for a.unread != nil && !a.has(text) {
		a.read(1)
	}
	return a
}

func (t *trial) release(which string) { t.ok(t.services.Release(t.ctx, which)) }

// books returns the downstream's entries of the tasks that no earlier case has seen.
func (t *trial) books() map[string][]deployment.Entry {
	books, err := t.services.Books(t.ctx)
	t.ok(err)
	for task := range books {
		if _, seen := t.services.seen.LoadOrStore(task, true); seen {
			delete(books, task)
		}
	}
	return books
}

// inspectBooks counts each new entry as something that the upstream saw.
func (t *trial) inspectBooks() {
	for _, entries := range t.books() {
		for _, e := range entries {
			t.bank.note(fmt.Sprintf("the books have %+d for step %d, by attempt %d", e.Amount, e.Step, e.Attempt))
		}
	}
}
