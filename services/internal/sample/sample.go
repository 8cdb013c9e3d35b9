// Package sample is the make-believe half of a development set-up: a worker with books of its own, a simulated payment core, and an identity provider that lets anyone in.
package sample

import (
	"log/slog"
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
	"github.com/qifeng-gateway/qifeng/services/dispatch/worker"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// A Bank serves them all.
type Bank struct {
	http.ServeMux
	clerk
}

// Open makes the books if there are none.
func Open(cfg *config.Gateway, log *slog.Logger) (*Bank, error) {
	settings, b := cfg.Services.Sample, new(Bank)
	books, err := database.OpenSQLite(settings.Books)
	if err != nil {
		return nil, err
	}
	b.books = books
	handler, err := worker.Handler(worker.Options{
		Behind: behind.Options{Keys: []behind.Key{behind.Key(cfg.Voucher(settings.Address))}, Audience: settings.Address}, Step: b.step, Undo: b.undo, Logger: log,
	})
	if err == nil {
		_, err = books.Exec(worker.FenceTable + ";" + entriesTable)
	}
	if payments := cfg.Services.Payments; err == nil && payments != nil && payments.Core.URL.Host == settings.Address {
		err = b.openCore(cfg, log)
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	b.Handle("POST /work", handler)
	b.HandleFunc("GET /books", b.showLines(`SELECT json_object('task', task, 'step', step, 'attempt', attempt, 'amount', amount) FROM entries`))
	b.HandleFunc("POST /release/{which}", b.release)
	newLogin(settings.URL()+"/login", cfg.Voucher("the sample login"), &b.current).serve(&b.ServeMux)
	return b, nil
}

// Configure has it follow a config's companies and approvers.
func (b *Bank) Configure(cfg *config.Gateway) (apply, abandon func(), _ error) {
	return func() { b.current.Store(cfg) }, func() {}, nil
}

// Close must follow the last request.
func (b *Bank) Close() { _ = b.books.Close() } // all that counts is committed
