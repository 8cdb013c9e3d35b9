package assets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/services/assets/pack"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// A Session is one row, sealed. It never changes.
type Session struct {
	ID     string             `json:"session"`
	Caller identity.Principal `json:"caller"`
	config.Seat
	Phase  string    `json:"phase"`
	Opened time.Time `json:"opened"`
	Ends   time.Time `json:"expires_at"`
	// Manifest has the digest of each package's shelf.
	Manifest map[string]string `json:"manifest"`
}

// An Opening is what an agent gets with a new session.
type Opening struct {
	Session string `json:"session"`
	config.Seat
	Phase        string          `json:"phase"`
	Ends         time.Time       `json:"expires_at"`
	Instructions string          `json:"instructions"`
	Given        []asset.Version `json:"given"`
}

// Open freezes a manifest. Of what is asked, only the phase is the caller's to choose freely.
func (r *Registry) Open(ctx context.Context, caller identity.Principal, asked config.Seat, phase string) (*Opening, error) {
	settings, now := r.current.Load(), time.Now()
	seat, err := seatOf(settings.Directory, caller, asked)
	if err != nil {
		return nil, err
	} else if phase = cmp.Or(strings.ToLower(phase), pack.Generic); !slices.Contains(pack.Phases, phase) {
		return nil, refusal{"bad_request", "phase must be one of " + strings.Join(pack.Phases, ", ")}
	}
	s := &Session{ID: settings.SessionKey.NewID(caller, now, settings.SessionLifetime), Caller: caller, Seat: seat, Phase: phase, Opened: now.UTC(), Ends: now.Add(settings.SessionLifetime).UTC()}
	v := &view{Session: s, application: settings.Applications[seat.Application], classes: seat.DataClasses, grace: settings.Grace}
	if s.Manifest, err = r.manifest(ctx, packagesOf(v.application)); err != nil {
		return nil, err
	} else if v.frozen, err = r.shelvesAt(ctx, s.Manifest); err != nil {
		return nil, err
	}
	v.present = v.frozen
	o := &Opening{Session: s.ID, Seat: seat, Phase: phase, Ends: s.Ends.Truncate(time.Second), Given: []asset.Version{}}
	for _, h := range v.standing() {
		files, err := r.Files(ctx, h.Version)
		if err != nil {
			return nil, err
		}
		o.Instructions, o.Given = o.Instructions+asset.Copy{Version: h.Version, Files: files}.Text()+"\n", append(o.Given, h.Version)
	}
	o.Instructions += v.index(pack.MaxStanding - len(o.Instructions))
	sealed, err := r.db.Seal("asset_sessions", s.ID, s)
	if err != nil {
		return nil, err
	}
	return o, r.hand(ctx, v, o.Given, database.SQL(`INSERT INTO asset_sessions (id, owner, opened, cleared, sealed) VALUES ($1, $2, $3, 0, $4)`, s.ID, database.Owner(caller), now.UnixMilli(), sealed))
}

// index lists the application's own skills and procedures, as far as there is room.
func (v *view) index(room int) string {
	const heading, more = "This application's skills and procedures, for load_asset:\n", "There are more, which find_assets finds.\n"
	var lines strings.Builder
	for _, id := range v.frozen["apps/"+v.Application].ids {
		if h := v.offered(id); h == nil || h.Kind != asset.Skill && h.Kind != asset.Procedure {
			continue
		} else if line := "- " + id + ": " + h.Description + "\n"; len(heading)+lines.Len()+len(line)+len(more) <= room {
			lines.WriteString(line)
		} else if lines.Len() > 0 {
			return heading + lines.String() + more
		}
	}
	if lines.Len() == 0 {
		return ""
	}
	return heading + lines.String()
}

// hand records what a session is about to get, and then looks for a revocation once more. A revocation does the two in the other order, so one finds the other.
func (r *Registry) hand(ctx context.Context, v *view, versions []asset.Version, statements ...database.Statement) (err error) {
	for _, given := range versions {
		statements = append(statements, database.SQL(`INSERT INTO asset_loads AS l (session, asset, digest, number, loaded) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (session, asset, digest) DO UPDATE SET loaded = l.loaded`, v.ID, given.ID, given.Digest, given.Number, time.Now().UnixMilli()))
	}
	if _, err := r.db.Commit(ctx, database.Write{Row: v.ID, If: statements[0], Then: statements[1:]}); err != nil {
		return err
	}
	if v.present, err = r.shelvesNow(ctx, slices.Collect(maps.Keys(v.Manifest))...); err == nil && slices.ContainsFunc(versions, v.isRevoked) {
		return errRevoked
	}
	return err
}

// latest returns the ID of a caller's last session, if that has not expired.
func (r *Registry) latest(ctx context.Context, caller identity.Principal) (id string, _ error) {
	_, err := r.db.One(ctx, database.SQL(`SELECT id FROM asset_sessions WHERE owner = $1 ORDER BY opened DESC LIMIT 1`, database.Owner(caller)), &id)
	if r.current.Load().SessionKey.Opened(id, caller).IsZero() {
		return "", err
	}
	return id, err
}

// resume authorises one step of a session.
func (r *Registry) resume(ctx context.Context, caller identity.Principal, id string) (*view, error) {
	settings := r.current.Load()
	if settings.SessionKey.Opened(id, caller).IsZero() {
		return nil, errNoSession
	}
	s, err := get[Session](ctx, r, "asset_sessions", id)
	if errors.Is(err, ErrNotFound) {
		return nil, errNoSession
	} else if err != nil {
		return nil, err
	}
	seat, err := seatOf(settings.Directory, caller, s.Seat)
	if err != nil {
		return nil, err
	}
	v := &view{Session: s, application: settings.Applications[s.Application], classes: seat.DataClasses, grace: settings.Grace}
	if v.frozen, err = r.shelvesAt(ctx, s.Manifest); err != nil {
		return nil, err
	} else if v.present, err = r.shelvesNow(ctx, slices.Collect(maps.Keys(s.Manifest))...); err != nil {
		return nil, err
	}
	return v, r.checkLoads(ctx, v)
}

// checkLoads fails for a session that has loaded what is now revoked.
func (r *Registry) checkLoads(ctx context.Context, v *view) error {
	var loaded asset.Version
	return r.db.Each(ctx, database.SQL(`SELECT asset, digest FROM asset_loads WHERE session = $1`, v.ID), []any{&loaded.ID, &loaded.Digest}, func() error {
		if v.isRevoked(loaded) {
			return errEnded
		}
		return nil
	})
}

// Load returns an asset with its extensions, and on request their seals. The file, unless it is empty, must be one of its own.
func (r *Registry) Load(ctx context.Context, caller identity.Principal, session, id, file string, sealed bool) (c asset.Copy, _ error) {
	v, err := r.resume(ctx, caller, session)
	if err != nil {
		return c, err
	}
	h := v.version(id)
	if h == nil || h.Kind == asset.Extension {
		return c, errOutOfReach
	} else if v.isRevoked(h.Version) {
		return c, errRevoked
	} else if c, err = r.compose(ctx, v, h, sealed); err != nil {
		return c, err
	} else if _, has := c.Files[file]; !has && file != "" {
		return c, refusal{"no_file", fmt.Sprintf("the asset's files are %q", slices.Sorted(maps.Keys(c.Files)))}
	}
	versions := []asset.Version{c.Version}
	for _, extension := range c.Extensions {
		versions = append(versions, extension.Version)
	}
	return c, r.hand(ctx, v, versions)
}

func (r *Registry) compose(ctx context.Context, v *view, h *pack.Header, sealed bool) (c asset.Copy, err error) {
	c = asset.Copy{Version: h.Version, Expired: !h.ValidUntil.IsZero() && time.Now().After(h.ValidUntil)}
	if c.Files, err = r.Files(ctx, h.Version); err != nil {
		return c, err
	} else if e := r.look(ctx); sealed {
		if c.Seal = e.record(h.Version).Seal; e.err != nil {
			return c, e.err
		}
	}
	for _, other := range v.overlays(h.ID, asset.Extension) {
		if !slices.Contains(h.Points, other.Name()) {
			continue
		}
		extension, err := r.compose(ctx, v, other, sealed)
		if err != nil {
			return c, err
		}
		c.Extensions = append(c.Extensions, extension)
	}
	return c, nil
}
