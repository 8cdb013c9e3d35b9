package assets

import (
	"context"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/services/assets/pack"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

// A Recipient is a session that has loaded a version.
type Recipient struct {
	Session
	Version int       `json:"version"`
	Digest  string    `json:"digest"`
	Loaded  time.Time `json:"loaded"`
	Revoked time.Time `json:"revoked,omitzero"`
	Cleared time.Time `json:"cleared,omitzero"`
}

// Standing is "open", "expired", "ended" by a revocation, "review" for one that had expired before that, or "cleared".
func (r Recipient) Standing() string {
	switch {
	case r.Revoked.IsZero() && time.Now().Before(r.Ends):
		return "open"
	case r.Revoked.IsZero():
		return "expired"
	case r.Cleared.After(r.Revoked):
		return "cleared"
	case r.Revoked.Before(r.Ends):
		return "ended"
	}
	return "review"
}

// Recipients visits every session that has ever loaded an asset, or with a digest, that content of it.
func (r *Registry) Recipients(ctx context.Context, v asset.Version, visit func(Recipient) error) error {
	return r.recipients(ctx, v.ID, time.UnixMilli(0), func(got Recipient) error {
		if fits(v.Digest, got.Digest) {
			return visit(got)
		}
		return nil
	})
}

func (r *Registry) recipients(ctx context.Context, id string, since time.Time, visit func(Recipient) error) error {
	e := r.look(ctx)
	revoked := e.shelf(pack.PackageOf(id)).Revoked
	for loaded, session := since.UnixMilli(), ""; e.err == nil; {
		var page []Recipient // or a slow reader would hold the connection
		var got Recipient
		var cleared int64
		var sealed []byte
		e.fail(r.db.Each(ctx, database.SQL(`SELECT l.loaded, l.session, l.number, l.digest, s.cleared, s.sealed FROM asset_loads l JOIN asset_sessions s ON s.id = l.session
			WHERE l.asset = $1 AND (l.loaded, l.session) > ($2, $3) ORDER BY l.loaded, l.session LIMIT 1000`, id, loaded, session),
			[]any{&loaded, &session, &got.Version, &got.Digest, &cleared, &sealed}, func() error {
				next := Recipient{Version: got.Version, Digest: got.Digest, Loaded: time.UnixMilli(loaded).UTC(), Revoked: revoked[contentKey(asset.Version{ID: id, Digest: got.Digest})]}
				if cleared > 0 {
					next.Cleared = time.UnixMilli(cleared).UTC()
				}
				err := r.db.Unseal("asset_sessions", session, sealed, &next.Session)
				page = append(page, next)
				return err
			}))
		if page == nil {
			break
		}
		for _, got := range page {
			if e.err == nil {
				e.fail(visit(got))
			}
		}
	}
	return e.err
}
