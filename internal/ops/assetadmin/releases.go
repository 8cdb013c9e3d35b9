package assetadmin

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/live/backends"
	"github.com/qifeng-gateway/qifeng/internal/ops/console"
	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/services/assets"
	"github.com/qifeng-gateway/qifeng/services/assets/pack"
)

const releasePrefix = "release-"

// Publish takes a folder through the first three gates, or with now, to production.
func (a Admin) Publish(ctx context.Context, folder, application, commit string, now bool) error {
	return a.visit(ctx, func(d desk) error {
		cfg := d.services.Config
		person, err := d.person()
		if err != nil {
			return err
		} else if now && !cfg.Dev {
			return console.Usagef("--now skips the review, so it is only for development")
		}
		found, findings, err := pack.Read(folder, cmp.Or(strings.ToLower(application), cfg.Services.Assets.Default))
		if err != nil {
			return err
		}
		sealing, err := backends.OpenSealing(cfg.Signing, nil, a.Log)
		if err != nil {
			return err
		}
		defer sealing.Close()
		p := assets.Publishing{
			Release: releasePrefix + strings.ToLower(rand.Text()[:10]), Assets: found, Seal: sealing.Seal, Anyone: person == "", Now: now,
			Provenance: assets.Provenance{Author: cmp.Or(person, "developer"), Commit: cmp.Or(commit, commitOf(ctx, folder)), At: time.Now().UTC()},
		}
		var versions []asset.Version
		for _, a := range found {
			versions = append(versions, a.Version)
		}
		return d.audited("release:"+p.Release, fmt.Sprintf("publish by %s, from commit %q", p.Author, p.Commit), versions, func() error {
			if err := findings.Err(); err != nil {
				return err
			} else if err := d.print(findings); err != nil { // the warnings
				return err
			}
			return d.tell(d.Registry.Publish(ctx, p))
		})
	})
}

// commitOf is empty for a folder that git does not keep.
func commitOf(ctx context.Context, folder string) string {
	name, _ := exec.CommandContext(ctx, "git", "-C", folder, "rev-parse", "--verify", "--quiet", "HEAD").Output()
	return strings.TrimSpace(string(name))
}

// tell prints a release after a command, and also the result of a replay that has failed.
func (d desk) tell(r assets.Report, err error) error {
	switch {
	case r.Release == nil, err != nil && r.Replay == nil:
		return err
	case d.JSON:
		return cmp.Or(err, console.JSONLine(r))
	case r.Replay != nil && len(r.Replay.Sets) > 0:
		table := console.NewTable("CASES OF", "HITS BEFORE", "HITS", "FALSE LOADS BEFORE", "FALSE LOADS", "JUDGED BEFORE", "JUDGED", "")
		for _, o := range r.Replay.Sets {
			verdict := "ok"
			if o.IsWorse() {
				verdict = "WORSE"
			}
			table.Row(o.Set, o.Production.Hits, fmt.Sprint(o.Release.Hits, " of ", o.Expected), o.Production.FalseLoads, o.Release.FalseLoads, o.Production.Judged, o.Release.Judged, verdict)
		}
		err = cmp.Or(err, table.Flush())
	case r.Replay != nil:
		fmt.Println("no application that it affects has cases to replay")
	}
	if err != nil {
		return err
	} else if r.Versions == nil {
		fmt.Println("production has all of this already")
		return nil
	}
	for _, v := range r.Versions {
		fmt.Println(" ", v)
	}
	fmt.Printf("%s is in %s%s\n", r.ID, r.Stage, advice(r))
	return nil
}

func advice(r assets.Report) string {
	switch {
	case r.Stage == assets.Production:
		return ""
	case r.Lacks == "":
		return `; "qifeng assets promote" takes it on`
	case strings.Contains(r.Lacks, "replay"):
		return `, and lacks ` + r.Lacks + `: run "qifeng assets eval"`
	}
	return `, and lacks ` + r.Lacks + `: a reviewer runs "qifeng assets approve"`
}

// release returns the one that was typed, or the latest that has the asset which was.
func (d desk) release(typed string) (assets.Report, error) {
	if id := strings.ToLower(strings.TrimSpace(typed)); strings.HasPrefix(id, releasePrefix) && len(id) == len(releasePrefix)+10 {
		return d.Release(d.ctx, id)
	}
	v, err := d.Resolve(d.ctx, typed)
	if err != nil {
		return assets.Report{}, err
	}
	ids, err := d.Releases(d.ctx)
	for _, id := range ids {
		if r, err := d.Release(d.ctx, id); err != nil || slices.ContainsFunc(r.Versions, func(has asset.Version) bool { return has.ID == v.ID && cmp.Or(v.Number, has.Number) == has.Number }) {
			return r, err
		}
	}
	return assets.Report{}, cmp.Or(err, fmt.Errorf("none of the latest releases has %s", typed))
}

func (a Admin) onRelease(ctx context.Context, typed, verb string, act func(d desk, id, person string) (assets.Report, error)) error {
	return a.visit(ctx, func(d desk) error {
		person, err := d.person()
		if err != nil {
			return err
		}
		r, err := d.release(typed)
		if err != nil {
			return err
		}
		return d.audited("release:"+r.ID, fmt.Sprintf("%s by %s, in %s", verb, cmp.Or(person, "developer"), r.Stage), r.Versions, func() error { return d.tell(act(d, r.ID, person)) })
	})
}

// Approve is a content check, or after the replay, a sign-off.
func (a Admin) Approve(ctx context.Context, release string) error {
	if a.Key == "" && a.As == "" {
		return console.Usagef("say who approves, with --key, or in development with --as")
	}
	return a.onRelease(ctx, release, "approve", func(d desk, id, person string) (assets.Report, error) { return d.Registry.Approve(ctx, id, person) })
}

// Evaluate replays the cases.
func (a Admin) Evaluate(ctx context.Context, release string) error {
	return a.onRelease(ctx, release, "eval", func(d desk, id, _ string) (assets.Report, error) { return d.Registry.Evaluate(ctx, id) })
}

// Promote takes a release one stage on.
func (a Admin) Promote(ctx context.Context, release string) error {
	return a.onRelease(ctx, release, "promote", func(d desk, id, person string) (assets.Report, error) { return d.Registry.Promote(ctx, id, person) })
}
