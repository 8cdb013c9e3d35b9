package assets

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/services/assets/pack"
)

// A Publishing is a folder's assets on their way in.
type Publishing struct {
	Release string
	Provenance
	Assets []*pack.Asset
	// Seal returns the bank's seal record over a hash.
	Seal func(envelope.Digest) ([]byte, error)
	// These are for development. Anyone lets the author publish to any package, and Now goes to production with no review.
	Anyone, Now bool
}

// A Report is a release as it stands after a command.
type Report struct {
	*Release
	// Lacks is what it needs before it can be promoted.
	Lacks string `json:"lacks,omitempty"`
}

// Publish holds assets to the first three gates, and stores those that differ from production as one release. A gate's error is pack.Findings.
func (r *Registry) Publish(ctx context.Context, p Publishing) (report Report, _ error) {
	err := r.change(ctx, func(e *edit) error {
		changed, err := e.gate(p)
		if report.Release = (&Release{ID: p.Release, Provenance: p.Provenance, Descriptive: true}); err != nil || changed == nil {
			return err
		}
		headers, err := e.draft(report.Release, changed, p.Seal)
		if err == nil && p.Now {
			if report.Replay, err = e.replay(headers, true); err == nil && !report.Replay.passed() {
				err = errReplay
			}
			e.advance(report.Release, headers, Production)
		}
		report = e.putRelease(report.Release, headers)
		return err
	})
	return report, err
}

// gate returns what has changed.
func (e *edit) gate(p Publishing) (changed []*pack.Asset, _ error) {
	if err := e.judge(p.Assets); err != nil {
		return nil, err
	}
	var storing errgroup.Group
	storing.SetLimit(32)
	for _, a := range p.Assets {
		entry, pkg := e.entry(a.ID), pack.PackageOf(a.ID)
		switch {
		case e.isRevoked(a.Version):
			return nil, fmt.Errorf("contract: this very content of %s has been revoked; correct it, or take it out of the folder", a.ID)
		case isSame(entry.At[Production], a.Header):
		case !p.Anyone && !slices.Contains(e.Owners[pkg], p.Author):
			return nil, fmt.Errorf("scope: %s is no owner of %s, and so cannot publish %s", p.Author, pkg, a.ID)
		case a.Reviewer == p.Author && !p.Anyone:
			return nil, fmt.Errorf("review: the reviewer of %s is its author", a.ID)
		default:
			changed = append(changed, a)
		}
	}
	if len(changed) < len(p.Assets) { // one that is the same may be inactive, and stays so
		if err := e.judge(changed); err != nil {
			return nil, err
		}
	}
	for _, a := range p.Assets { // also those that are the same, which mends them
		storing.Go(func() error { return e.keep(e.ctx, a.Digest, a.Files) })
	}
	return changed, storing.Wait()
}

// judge also holds those that refer to the assets to what they would then find.
func (e *edit) judge(assets []*pack.Asset) error {
	all := map[string]bool{}
	for _, a := range assets {
		all[a.ID] = true
	}
	for _, a := range assets {
		if before := e.entry(a.ID).live(); before == nil || before.Contract == a.Contract && slices.Equal(before.Points, a.Points) {
			continue
		}
		for _, h := range e.referrers(a.ID) {
			if !all[h.ID] {
				all[h.ID], assets = true, append(slices.Clip(assets), e.whole(*h))
			}
		}
	}
	return e.world().Judge(assets).Err()
}

func isSame(stored *pack.Header, h pack.Header) bool {
	if stored == nil {
		return false
	}
	h.Number = stored.Number
	a, _ := json.Marshal(stored) // they are plain data
	b, _ := json.Marshal(h)
	return bytes.Equal(a, b)
}

// draft makes each asset's next version. An author who publishes the same again gets the same one.
func (e *edit) draft(release *Release, changed []*pack.Asset, seal func(envelope.Digest) ([]byte, error)) (headers []*pack.Header, _ error) {
	for _, a := range changed {
		entry, h := e.entry(a.ID), new(a.Header)
		release.Descriptive = release.Descriptive && isDescriptive(h, entry.last())
		if isSame(entry.At[Draft], *h) && e.record(entry.At[Draft].Version).Provenance.Author == release.Author {
			h = entry.At[Draft]
		} else {
			entry.Versions++
			h.Number = entry.Versions
			record, err := seal(h.Hash())
			if err != nil {
				return nil, fmt.Errorf("sealing %s: %w", h.ID, err)
			}
			e.drafted[h.String()] = &Record{Header: *h, Seal: string(record), Provenance: release.Provenance}
			e.putRecord(e.drafted[h.String()])
			for _, target := range h.Links() {
				e.then(`INSERT INTO asset_links (target, source) VALUES ($1, $2) ON CONFLICT DO NOTHING`, target, h.ID)
			}
		}
		e.set(a.ID, entry.place(h, Draft))
		headers, release.Versions = append(headers, h), append(release.Versions, h.Version)
	}
	return headers, nil
}
