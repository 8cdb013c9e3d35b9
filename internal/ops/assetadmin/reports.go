package assetadmin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/services/assets"
)

// List prints the assets that a filter takes.
func (a Admin) List(ctx context.Context, filter assets.Filter) error {
	return a.visit(ctx, func(d desk) error {
		return console.List(a.JSON, []any{"ASSET", "STATE", "CHANNELS", "DUE", "REFERRERS", "LOADS"}, func(r assets.Row) []any {
			return []any{r.ID, r.State, cmp.Or(strings.Join(r.Channels, ","), "-"), cmp.Or(r.Due, "-"), len(r.Referrers), r.Loads}
		}, func(visit func(assets.Row) error) error { return d.Registry.List(ctx, filter, visit) })
	})
}

// ListReleases prints the latest.
func (a Admin) ListReleases(ctx context.Context) error {
	return a.visit(ctx, func(d desk) error {
		return console.List(a.JSON, []any{"RELEASE", "STAGE", "AUTHOR", "PUBLISHED", "ASSETS", "LACKS"}, func(r assets.Report) []any {
			return []any{r.ID, r.Stage, r.Author, r.At.Format(time.RFC3339), len(r.Versions), cmp.Or(r.Lacks, "-")}
		}, func(visit func(assets.Report) error) error {
			ids, err := d.Releases(ctx)
			for _, id := range ids {
				if r, err := d.Release(ctx, id); err != nil {
					return err
				} else if err := visit(r); err != nil {
					return err
				}
			}
			return err
		})
	})
}

// Show prints one version as JSON, with its files.
func (a Admin) Show(ctx context.Context, typed string) error {
	return a.onRecord(ctx, typed, func(d desk, record *assets.Record) error {
		row, err := d.Row(ctx, record.ID)
		files, unread := d.Files(ctx, record.Version)
		if err = cmp.Or(err, unread); err != nil {
			return err
		}
		return console.JSONLine(struct {
			*assets.Record
			Asset assets.Row  `json:"asset"`
			Files asset.Files `json:"files"`
		}{record, row, files})
	})
}

// Diff compares two versions. Given one version, or a release, it compares that with production, and given an asset, its latest version.
func (a Admin) Diff(ctx context.Context, first, second string) error {
	return a.visit(ctx, func(d desk) error {
		if strings.HasPrefix(strings.ToLower(first), releasePrefix) {
			r, err := d.release(first)
			for i := 0; err == nil && i < len(r.Versions); i++ {
				err = d.diffWithProduction(r.Versions[i])
			}
			return err
		}
		from, err := d.Resolve(ctx, first)
		if err != nil {
			return err
		} else if second == "" {
			return d.diffWithProduction(from)
		}
		to, err := d.Resolve(ctx, second)
		if err != nil {
			return err
		}
		return d.diff(from, to)
	})
}

func (d desk) diffWithProduction(v asset.Version) error {
	row, err := d.Row(d.ctx, v.ID)
	if v.Number = cmp.Or(v.Number, row.Versions); err != nil {
		return err
	} else if row.Production == 0 {
		return d.diff(asset.Version{}, v)
	}
	return d.diff(asset.Version{ID: v.ID, Number: row.Production}, v)
}

func (d desk) diff(versions ...asset.Version) error {
	files, names := [2]asset.Files{}, [2]string{"nothing"}
	for i, v := range versions {
		if v.ID == "" {
			continue
		}
		record, err := d.Record(d.ctx, v)
		if err != nil {
			return err
		} else if files[i], err = d.Files(d.ctx, record.Version); err != nil {
			return err
		}
		names[i], record.Number, record.Digest, record.Size = record.String(), 0, "", 0
		fields, _ := json.MarshalIndent(record.Header, "", "  ") // it is plain data
		files[i]["<fields>"] = string(fields) + "\n"             // which no file can be called
	}
	all := slices.Concat(slices.Collect(maps.Keys(files[0])), slices.Collect(maps.Keys(files[1])))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(all))) {
		fmt.Print(udiff.Unified(names[0]+"/"+name, names[1]+"/"+name, files[0][name], files[1][name]))
	}
	return nil
}

// Impact prints what a change of an asset would touch.
func (a Admin) Impact(ctx context.Context, typed string) error {
	return a.onAsset(ctx, typed, func(d desk, v asset.Version) error {
		through, applications, err := d.Registry.Impact(ctx, v)
		if err != nil {
			return err
		} else if a.JSON {
			return console.JSONLine(map[string]any{"asset": v.ID, "refers_to": through, "replays": applications})
		}
		for _, id := range slices.Sorted(maps.Keys(through)) {
			fmt.Println(id, "refers to", through[id])
		}
		fmt.Println("a change replays the cases of:", cmp.Or(strings.Join(applications, ", "), "no application"))
		return nil
	})
}

// Recipients prints everyone who ever got an asset, or one version of it.
func (a Admin) Recipients(ctx context.Context, typed string) error {
	return a.onAsset(ctx, typed, func(d desk, v asset.Version) error {
		if v.Number == 0 {
			return d.recipients(v)
		}
		record, err := d.Record(ctx, v)
		if err != nil {
			return err
		}
		return d.recipients(record.Version)
	})
}

type recipient struct {
	assets.Recipient
	Standing string `json:"standing"`
}

func (d desk) recipients(v asset.Version) error {
	return console.List(d.JSON, []any{"SESSION", "APP", "SUBJECT", "APPLICATION", "VERSION", "LOADED", "STANDING"}, func(r recipient) []any {
		return []any{r.ID, r.Caller.App, r.Caller.Subject, r.Application, r.Version, r.Loaded.Format(time.RFC3339), r.Standing}
	}, func(visit func(recipient) error) error {
		return d.Registry.Recipients(d.ctx, v, func(r assets.Recipient) error { return visit(recipient{r, r.Standing()}) })
	})
}
