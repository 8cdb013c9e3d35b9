// Package sample is the make-believe half of a development set-up: a worker with books of its own, and an identity provider that lets anyone in.
package sample

import (
	"log/slog"
	"net/http"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
	"github.com/qifeng-gateway/qifeng/services/dispatch/worker"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// A Bank serves both.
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
	if err != nil {
		b.Close()
		return nil, err
	}
	b.Handle("POST /work", handler)
	b.HandleFunc("GET /books", b.showBooks)
	b.HandleFunc("POST /release/{which}", b.release)
	newLogin(settings.URL()+"/login", cfg.Voucher("the sample login")).serve(&b.ServeMux)
	return b, nil
}

// Close must follow the last request.
func (b *Bank) Close() { _ = b.books.Close() } // all that counts is committed
