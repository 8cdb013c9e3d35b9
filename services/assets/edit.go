package assets

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/services/assets/pack"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// An edit is one change of the registry, all or nothing. It keeps the first error of its reads and writes, so that the rules can be read without them.
type edit struct {
	*Registry
	*snapshot
	ctx context.Context
	err error

	read, changed map[string]*shelf
	drafted       map[string]*Record // which the database does not have yet
	write         database.Write
}

// look begins an edit that is only for reading.
func (r *Registry) look(ctx context.Context) *edit {
	return &edit{Registry: r, snapshot: r.current.Load(), ctx: ctx, read: map[string]*shelf{}, changed: map[string]*shelf{}, drafted: map[string]*Record{}}
}

// change makes an edit, and makes it afresh for as long as someone else is quicker.
func (r *Registry) change(ctx context.Context, do func(*edit) error) error {
	for {
		e, version := r.look(ctx), int64(0)
		if _, err := r.db.One(ctx, database.SQL(`SELECT version FROM asset_registry`), &version); err != nil {
			return err
		} else if err := do(e); e.err != nil || err != nil {
			return cmp.Or(e.err, err)
		}
		for pkg, s := range e.changed {
			text, _ := json.Marshal(s) // it is plain data
			due, tell := s.next(e.Grace)
			e.fail(r.keep(ctx, digestOfBytes(&text), text))
			e.then(`INSERT INTO asset_packages (id, shelf, due, tell) VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE SET shelf = excluded.shelf, due = excluded.due, tell = excluded.tell`,
				pkg, digestOfBytes(&text), due, tell)
		}
		if e.err != nil {
			return e.err
		}
		e.write.If = database.SQL(`INSERT INTO asset_registry AS a (id, version) VALUES ('', $1) ON CONFLICT (id) DO UPDATE SET version = excluded.version WHERE a.version = $2`, version+1, version)
		if made, err := r.db.Commit(ctx, e.write); err != nil || made {
			return err
		}
	}
}

// keep stores content, which nothing can reach until an edit names it. It mends a copy that has been altered.
func (r *Registry) keep(ctx context.Context, digest string, value any) error {
	sealed, err := r.db.Seal("asset_contents", digest, value)
	if err == nil {
		_, err = r.db.Commit(ctx, database.Write{Row: digest, If: database.SQL(`INSERT INTO asset_contents (id, sealed) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET sealed = excluded.sealed`, digest, sealed)})
	}
	return err
}

func (e *edit) fail(err error) { e.err = cmp.Or(e.err, err) }

func (e *edit) then(text string, args ...any) {
	e.write.Then = append(e.write.Then, database.SQL(text, args...))
}

func (e *edit) sealed(table, id string, value any) []byte {
	sealed, err := e.db.Seal(table, id, value)
	e.fail(err)
	return sealed
}

func (e *edit) shelf(pkg string) *shelf {
	if e.read[pkg] == nil {
		shelves, err := e.shelvesNow(e.ctx, pkg)
		e.fail(err)
		e.read[pkg] = cmp.Or(shelves[pkg], &shelf{Package: pkg})
	}
	return cmp.Or(e.changed[pkg], e.read[pkg])
}

func (e *edit) entry(id string) entry { return e.shelf(pack.PackageOf(id)).Entries[id] }

func (e *edit) isRevoked(v asset.Version) bool { return e.shelf(pack.PackageOf(v.ID)).isRevoked(v) }

// shelfToChange returns that of an asset's package.
func (e *edit) shelfToChange(id string) *shelf {
	pkg := pack.PackageOf(id)
	if e.changed[pkg] == nil {
		e.changed[pkg] = e.shelf(pkg).clone()
	}
	return e.changed[pkg]
}

func (e *edit) set(id string, to entry) { e.shelfToChange(id).Entries[id] = to }

func (e *edit) record(v asset.Version) *Record {
	if record := e.drafted[v.String()]; record != nil {
		return record
	}
	record, err := get[Record](e.ctx, e.Registry, "asset_versions", v.String())
	e.fail(err)
	return cmp.Or(record, new(Record))
}

func (e *edit) putRecord(r *Record) {
	e.then(`INSERT INTO asset_versions (id, asset, name, sealed) VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE SET sealed = excluded.sealed`,
		r.String(), r.ID, r.Name(), e.sealed("asset_versions", r.String(), r))
}

// whole returns a version with its files, for the gates.
func (e *edit) whole(h pack.Header) *pack.Asset {
	files, err := e.Files(e.ctx, h.Version)
	e.fail(err)
	return &pack.Asset{Header: h, Files: files}
}

// referrers returns the assets in production that refer to one directly.
func (e *edit) referrers(id string) (live []*pack.Header) {
	sources, err := e.column(e.ctx, database.SQL(`SELECT source FROM asset_links WHERE target = $1 ORDER BY source`, id))
	e.fail(err)
	for _, source := range sources {
		if h := e.entry(source).live(); h != nil && slices.Contains(h.Links(), id) {
			live = append(live, h)
		}
	}
	return live
}

// consumers returns all that refer to some assets, directly or not, each with what it refers to.
func (e *edit) consumers(ids ...string) map[string]string {
	through := map[string]string{}
	for queue := slices.Clone(ids); len(queue) > 0; queue = queue[1:] {
		for _, h := range e.referrers(queue[0]) {
			if through[h.ID] == "" {
				through[h.ID], queue = queue[0], append(queue, h.ID)
			}
		}
	}
	return through
}

func (e *edit) world() pack.World {
	return pack.World{Directory: e.Directory, Impact: e.impacts(), Active: func(pkg string) (active []*pack.Header) {
		for entry := range maps.Values(e.shelf(pkg).Entries) {
			if h := entry.live(); h != nil {
				active = append(active, h)
			}
		}
		return active
	}}
}
