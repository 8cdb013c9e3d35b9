package assets

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/services/assets/pack"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// Resolve reads what an operator has typed: an ID, or a name that only one asset has, and perhaps @VERSION.
func (r *Registry) Resolve(ctx context.Context, typed string) (v asset.Version, err error) {
	name, number, numbered := strings.Cut(strings.ToLower(strings.TrimSpace(typed)), "@")
	if v.Number, err = strconv.Atoi(number); numbered && (err != nil || v.Number < 1) {
		return v, fmt.Errorf("%q: a version is a number from 1", typed)
	}
	ids, err := r.column(ctx, database.SQL(`SELECT asset FROM asset_versions WHERE asset = $1 UNION SELECT asset FROM asset_versions WHERE name = $1 ORDER BY 1 LIMIT 5`, name))
	switch {
	case err != nil:
		return v, err
	case ids == nil:
		return v, fmt.Errorf("%w asset: %q", ErrNotFound, typed)
	case len(ids) > 1:
		return v, fmt.Errorf("several assets have that name, such as %s; give the ID", strings.Join(ids, ", "))
	}
	v.ID = ids[0]
	return v, nil
}

// Record returns a version. Without a number, that is the one in production, or else the latest.
func (r *Registry) Record(ctx context.Context, v asset.Version) (*Record, error) {
	e := r.look(ctx)
	entry := e.entry(v.ID)
	v.Number = cmp.Or(v.Number, cmp.Or(entry.At[Production], new(pack.Header)).Number, entry.Versions)
	record := e.record(v)
	return record, e.err
}

// A Row is one asset, as an operator sees it.
type Row struct {
	ID    string `json:"id"`
	State string `json:"state"`
	// Channels are each STAGE@VERSION.
	Channels []string `json:"channels,omitempty"`
	Versions int      `json:"versions"`
	// Production is the number of the version there, or 0.
	Production int `json:"production"`
	// Due is "review" or "expired", with the date.
	Due        string    `json:"due,omitempty"`
	Referrers  []string  `json:"referrers,omitempty"`
	Loads      int       `json:"loads"`
	LastLoaded time.Time `json:"last_loaded,omitzero"`
	Loaders    []string  `json:"loaders,omitempty"` // the last few
}

func (e *edit) row(id string) Row {
	entry := e.entry(id)
	row := Row{ID: id, State: "revoked", Versions: entry.Versions, Production: cmp.Or(entry.At[Production], new(pack.Header)).Number}
	for stage, h := range entry.At {
		if h != nil {
			row.Channels, row.State = append(row.Channels, fmt.Sprint(Stage(stage), "@", h.Number)), "draft"
		}
	}
	if cmp.Or(entry.At[Canary:]...) != nil {
		row.State = "active"
	}
	if row.Channels != nil {
		row.State = cmp.Or(string(entry.Status), row.State)
	}
	review, expiry, _ := entry.dates(e.Grace)
	for i, date := range []time.Time{review, expiry} {
		if !date.IsZero() && date.Before(time.Now()) {
			row.Due = []string{"review ", "expired "}[i] + date.Format(time.DateOnly)
		}
	}
	return row
}

// detail adds what takes a query.
func (e *edit) detail(row Row) Row {
	for _, h := range e.referrers(row.ID) {
		row.Referrers = append(row.Referrers, h.ID)
	}
	var last int64
	_, err := e.db.One(e.ctx, database.SQL(`SELECT count(*), coalesce(max(loaded), 0) FROM asset_loads WHERE asset = $1`, row.ID), &row.Loads, &last)
	if e.fail(err); row.Loads == 0 {
		return row
	}
	row.LastLoaded = time.UnixMilli(last).UTC()
	sessions, err := e.column(e.ctx, database.SQL(`SELECT session FROM asset_loads WHERE asset = $1 ORDER BY loaded DESC LIMIT 5`, row.ID))
	for _, id := range sessions {
		s, err := get[Session](e.ctx, e.Registry, "asset_sessions", id)
		if e.fail(err); err == nil && !slices.Contains(row.Loaders, s.Caller.App+" "+s.Caller.Subject) {
			row.Loaders = append(row.Loaders, s.Caller.App+" "+s.Caller.Subject)
		}
	}
	e.fail(err)
	return row
}

// A Filter chooses rows. Its zero value takes all.
type Filter struct {
	Prefix string
	Due    bool
	// Unused, if set, takes the active assets that are found by search, and that nobody has loaded for so long.
	Unused time.Duration
}

var errEnough = errors.New("enough")

// List visits the assets, those first that have fallen due.
func (r *Registry) List(ctx context.Context, f Filter, visit func(Row) error) error {
	packages, err := r.column(ctx, database.SQL(`SELECT id FROM asset_packages ORDER BY due, id`))
	for _, pkg := range packages {
		if err != nil || !strings.HasPrefix(pkg+"/", f.Prefix) && !strings.HasPrefix(f.Prefix, pkg+"/") {
			continue
		}
		e := r.look(ctx)
		var rows []Row
		for _, id := range e.shelf(pkg).ids {
			if row := e.row(id); strings.HasPrefix(id, f.Prefix) && (!f.Due || row.Due != "") {
				rows = append(rows, row)
			}
		}
		slices.SortStableFunc(rows, func(a, b Row) int { return min(len(b.Due), 1) - min(len(a.Due), 1) })
		for _, row := range rows {
			if e.err != nil {
				break
			} else if row = e.detail(row); e.err == nil && (f.Unused == 0 || e.isUnused(row, f.Unused)) {
				e.fail(visit(row))
			}
		}
		err = e.err
	}
	return err
}

func (e *edit) isUnused(row Row, period time.Duration) bool {
	h := e.entry(row.ID).live()
	return h != nil && h.Kind.IsFound() && time.Since(row.LastLoaded) > period && time.Since(e.record(h.Version).Provenance.At) > period
}

// Row returns one asset's.
func (r *Registry) Row(ctx context.Context, id string) (Row, error) {
	e := r.look(ctx)
	row := e.detail(e.row(id))
	return row, e.err
}

// ServeView is for the status page.
func (r *Registry) ServeView(w http.ResponseWriter, request *http.Request) {
	rows := []Row{}
	err := r.List(request.Context(), Filter{Prefix: strings.ToLower(strings.TrimSpace(request.FormValue("prefix")))}, func(row Row) error {
		if rows = append(rows, row); len(rows) == 100 {
			return errEnough
		}
		return nil
	})
	if err != nil && !errors.Is(err, errEnough) {
		http.Error(w, "the registry cannot be read", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(rows) // the browser may have left
}

// Impact returns all that refers to an asset, each with what it refers to, and the applications whose cases a change would replay.
func (r *Registry) Impact(ctx context.Context, v asset.Version) (through map[string]string, applications []string, _ error) {
	record, err := r.Record(ctx, v)
	if err != nil {
		return nil, nil, err
	}
	e := r.look(ctx)
	for _, a := range e.affected([]*pack.Header{&record.Header}) {
		applications = append(applications, a.ID)
	}
	through = e.consumers(v.ID)
	return through, applications, e.err
}
