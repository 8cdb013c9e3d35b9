// Package assets is the registry of the text that agents load: who sees which version, and how one is taken back.
// What a session may have is in rules.go, and what a release needs in review.go. docs/operators/assets.md is the guide.
package assets

import (
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/state/ledgerops"
	"github.com/qifeng-gateway/qifeng/proxy/behind"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
	"github.com/qifeng-gateway/qifeng/services/internal/vouch"
)

// cachedShelves is enough for every application of a large bank, and for the shelves that its older sessions have.
const cachedShelves = 4096

// A Registry is one process of any number on a database. It needs Configure before any other use.
type Registry struct {
	db     *database.DB
	ledger func(use func(*ledgerops.Ledger) error) error
	log    *slog.Logger

	shelves *lru.Cache[string, *shelf] // by digest, so never out of date
	finder  *finder
	current atomic.Pointer[snapshot]
	overdue atomic.Pointer[float64]
	// caughtUp says that the database is known to have the ledger's revocations.
	caughtUp atomic.Bool
}

// A snapshot is the registry under one config.
type snapshot struct {
	*config.Assets
	catalogues config.Catalogues
	tools      http.Handler
	webhook    *http.Transport
}

// New takes what lends it the gateways' ledger.
func New(db *database.DB, ledger func(use func(*ledgerops.Ledger) error) error, log *slog.Logger) *Registry {
	shelves, _ := lru.New[string, *shelf](cachedShelves) // which fails only for a size below 1
	return &Registry{db: db, ledger: ledger, log: log, shelves: shelves, finder: newFinder()}
}

// Configure returns what puts a config in force, and what to call if that is not to be.
func (r *Registry) Configure(cfg *config.Gateway) (apply, abandon func(), _ error) {
	settings := cfg.Services.Assets
	guard, err := behind.Require(behind.Options{Keys: []behind.Key{behind.Key(cfg.Voucher(settings.Base.Host))}, Audience: settings.Base.Host, FirstUse: r.db.FirstUse})
	if err != nil {
		return nil, nil, err
	}
	next := &snapshot{settings, cfg.Catalogues, guard(r.tools()), vouch.Transport(settings.WebhookTLS, 1)}
	return func() { r.current.Store(next) }, func() {}, nil
}

// ServeHTTP serves the agents, to the gateway alone.
func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.current.Load().tools.ServeHTTP(w, request)
}

// Close must follow the last use.
func (r *Registry) Close() { r.finder.index.Close() }

// impacts returns what tells a tool's class: the gravest that any route's catalogue gives it.
func (s *snapshot) impacts() func(tool string) call.Impact {
	gravity := []call.Impact{"", call.Read, call.Draft, call.Intent, call.Binding}
	graver := func(a, b call.Impact) call.Impact {
		return gravity[max(slices.Index(gravity, a), slices.Index(gravity, b))]
	}
	named, patterns := map[string]call.Impact{}, map[string]call.Impact{}
	for _, catalogue := range s.catalogues {
		for _, entry := range catalogue.Entries {
			for _, tool := range entry.Tools {
				if !call.IsPattern(tool) {
					named[tool] = graver(named[tool], entry.Impact)
				} else if tool != "*" { // which any word would fit
					patterns[tool] = graver(patterns[tool], entry.Impact)
				}
			}
		}
	}
	return func(tool string) (impact call.Impact) {
		for pattern, of := range patterns {
			if named[tool] == "" && call.Matches(pattern, tool) {
				impact = graver(impact, of)
			}
		}
		return graver(impact, named[tool])
	}
}
