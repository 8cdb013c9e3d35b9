package assets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/services/assets/pack"
	"github.com/qifeng-gateway/qifeng/services/internal/database"
)

func (e *edit) advance(release *Release, headers []*pack.Header, to Stage) {
	release.Stage = to
	for _, h := range headers {
		record := e.record(h.Version)
		record.Reached = max(record.Reached, to)
		e.putRecord(record)
		e.set(h.ID, e.entry(h.ID).place(h, to))
	}
}

func (e *edit) putRelease(r *Release, headers []*pack.Header) Report {
	e.then(`INSERT INTO asset_releases (id, made, sealed) VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET sealed = excluded.sealed`, r.ID, r.At.UnixMilli(), e.sealed("asset_releases", r.ID, r))
	return e.report(r, headers)
}

func (e *edit) report(r *Release, headers []*pack.Header) Report {
	if r.Stage == Production {
		return Report{Release: r}
	}
	return Report{r, r.lacks(e.duties(r, headers))}
}

func (e *edit) duties(r *Release, headers []*pack.Header) map[string][]string {
	var replaced []*pack.Header
	for _, h := range headers {
		replaced = append(replaced, cmp.Or(e.entry(h.ID).last(), h))
	}
	return r.duties(e.Directory, headers, replaced)
}

func (e *edit) release(id string) (_ *Release, headers []*pack.Header, _ error) {
	release, err := get[Release](e.ctx, e.Registry, "asset_releases", id)
	if err != nil {
		return nil, nil, err
	}
	for _, v := range release.Versions {
		headers = append(headers, &e.record(v).Header)
	}
	return release, headers, e.err
}

// Release returns one as it stands.
func (r *Registry) Release(ctx context.Context, id string) (Report, error) {
	e := r.look(ctx)
	release, headers, err := e.release(id)
	if err != nil {
		return Report{}, err
	}
	return e.report(release, headers), nil
}

// Releases returns the IDs of the latest, the newest first.
func (r *Registry) Releases(ctx context.Context) ([]string, error) {
	return r.column(ctx, database.SQL(`SELECT id FROM asset_releases ORDER BY made DESC LIMIT 200`))
}

func (r *Registry) changeRelease(ctx context.Context, id string, do func(*edit, *Release, []*pack.Header) error) (report Report, _ error) {
	err := r.change(ctx, func(e *edit) error {
		release, headers, err := e.release(id)
		if err == nil && release.Stage == Production {
			return fmt.Errorf("%s is in production already", id)
		} else if err == nil {
			err = do(e, release, headers)
			report = e.putRelease(release, headers)
		}
		return err
	})
	return report, err
}

// Approve takes a reviewer's word.
func (r *Registry) Approve(ctx context.Context, id, person string) (Report, error) {
	return r.changeRelease(ctx, id, func(e *edit, release *Release, headers []*pack.Header) error {
		return release.approve(person, e.duties(release, headers))
	})
}

var errReplay = errors.New("replay: it does worse than production")

// Evaluate is the fourth gate. It keeps the result, also one that fails.
func (r *Registry) Evaluate(ctx context.Context, id string) (Report, error) {
	e := r.look(ctx) // an evaluator may take long, and must hold up no other change
	release, headers, err := e.release(id)
	if err != nil {
		return Report{}, err
	} else if release.CheckedBy == "" && !release.Descriptive {
		return Report{}, errors.New("review: it needs a content check before the replay")
	}
	result, err := e.replay(headers, true)
	if err != nil {
		return Report{}, err
	}
	report, err := r.changeRelease(ctx, id, func(_ *edit, release *Release, _ []*pack.Header) error {
		release.replayed(result)
		return nil
	})
	if err == nil && !result.passed() {
		err = errReplay
	}
	return report, err
}

// Promote takes a release one stage on. Production may have changed since its review, so the first three gates and the replay of routing run again.
func (r *Registry) Promote(ctx context.Context, id, person string) (Report, error) {
	return r.changeRelease(ctx, id, func(e *edit, release *Release, headers []*pack.Header) error {
		duties := e.duties(release, headers)
		if lacks := release.lacks(duties); lacks != "" {
			return fmt.Errorf("review: it lacks %s", lacks)
		} else if person != "" && person != release.Author && !slices.Contains(release.SignedBy, person) {
			return fmt.Errorf("review: only its author or someone who has signed it off may promote it, and %s is neither", person)
		} else if err := e.recheck(headers); err != nil {
			return err
		}
		for _, h := range headers {
			if held := e.entry(h.ID).At[release.Stage]; release.Stage > Draft && (held == nil || held.Number != h.Number) {
				return fmt.Errorf("%s has been taken out of %s; publish the folder again", h, release.Stage)
			} else if other := e.entry(h.ID).from(release.next()); other != nil && other.Number > h.Number || release.Descriptive && !isDescriptive(h, e.entry(h.ID).last()) {
				return fmt.Errorf("%s has been overtaken by another release; publish the folder again", h)
			}
		}
		if !release.Descriptive {
			if result, err := e.replay(headers, false); err != nil || !result.passed() {
				return cmp.Or(err, errReplay)
			}
		}
		e.advance(release, headers, release.next())
		return nil
	})
}

// recheck holds stored versions to the first three gates, as things now stand.
func (e *edit) recheck(headers []*pack.Header) error {
	var assets []*pack.Asset
	for _, h := range headers {
		if e.isRevoked(h.Version) {
			return fmt.Errorf("contract: %s has been revoked", h)
		}
		assets = append(assets, e.whole(*h))
	}
	return e.judge(assets)
}

// Rollback puts an earlier version in production, or with no number, the one before. An inactive asset gets the one that it had.
func (r *Registry) Rollback(ctx context.Context, to asset.Version, person string) (asset.Version, error) {
	err := r.change(ctx, func(e *edit) error {
		entry, pkg := e.entry(to.ID), pack.PackageOf(to.ID)
		if person != "" && !slices.Contains(e.Owners[pkg], person) {
			return fmt.Errorf("scope: %s is no owner of %s", person, pkg)
		}
		if to.Number == 0 && entry.Status != "" && entry.At[Production] != nil {
			to.Number = entry.At[Production].Number
		}
		for n := entry.Versions; to.Number == 0 && n > 0; n-- {
			if record := e.record(asset.Version{ID: to.ID, Number: n}); record.Reached == Production && !e.isRevoked(record.Version) && (entry.live() == nil || n < entry.live().Number) {
				to.Number = n
			}
		}
		if to.Number == 0 {
			return fmt.Errorf("%s has no earlier version that was in production; it can only be deactivated", to.ID)
		}
		record := e.record(to)
		if record.Reached != Production {
			return fmt.Errorf("review: %s was never in production", to)
		} else if !record.ValidUntil.IsZero() && time.Since(record.ValidUntil) > e.Grace {
			return fmt.Errorf("contract: %s has expired", to)
		} else if err := e.recheck([]*pack.Header{&record.Header}); err != nil {
			return fmt.Errorf("%s no longer fits, so the asset can only be deactivated: %w", to, err)
		}
		entry.At[Shadow], entry.At[Canary] = nil, nil
		e.set(to.ID, entry.place(&record.Header, Production))
		return nil
	})
	return to, err
}
