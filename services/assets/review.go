package assets

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/config"
	"github.com/qifeng-gateway/qifeng/internal/protocol/asset"
	"github.com/qifeng-gateway/qifeng/services/assets/pack"
)

// These are the rules of the fifth gate: who must have looked at a release, and in which order. They only compute.

// A Release is the versions that one publishing has brought. They pass the gates, and go from stage to stage, together.
type Release struct {
	ID string `json:"id"`
	Provenance
	Versions []asset.Version `json:"versions"`
	Stage    Stage           `json:"stage"`
	// Descriptive says that it changes only knowledge that decides nothing.
	Descriptive bool `json:"descriptive,omitempty"`

	CheckedBy string `json:"checked_by,omitempty"`
	// Replay is the latest.
	Replay   *Replay  `json:"replay,omitempty"`
	SignedBy []string `json:"signed_by,omitempty"`
}

// isDescriptive also asks of the version in production, or a threshold could be changed by calling it a description.
func isDescriptive(h, before *pack.Header) bool {
	return h.Kind == asset.Knowledge && h.Descriptive && (before == nil || before.Descriptive)
}

// duties returns, for each sign-off that a release needs, the people of whom any may give it. None wrote it, or ran the agent that did.
func (r *Release) duties(dir *config.Directory, headers, replaced []*pack.Header) map[string][]string {
	duties, authors := map[string][]string{}, []string{r.Author}
	for _, h := range headers {
		authors = append(authors, h.RanBy)
		for _, id := range []string{h.ID, h.Extends, h.Supersedes} {
			if id != "" {
				duties["an owner of "+pack.PackageOf(id)] = dir.Owners[pack.PackageOf(id)]
			}
		}
		if h.Reviewer != "" {
			duties["the reviewer "+h.Reviewer] = []string{h.Reviewer}
		}
	}
	for _, h := range replaced { // or an author could be rid of a reviewer by deleting the name
		if h.Reviewer != "" && dir.Knows(h.Reviewer) && !slices.Contains(authors, h.Reviewer) {
			duties["the reviewer "+h.Reviewer] = []string{h.Reviewer}
		}
	}
	for duty, people := range duties {
		duties[duty] = slices.DeleteFunc(slices.Clone(people), func(name string) bool { return slices.Contains(authors, name) })
	}
	return duties
}

// approve takes a person's word: before the replay as the content check, and after it as a sign-off.
func (r *Release) approve(person string, duties map[string][]string) error {
	switch {
	case !slices.ContainsFunc(slices.Collect(maps.Values(duties)), func(people []string) bool { return slices.Contains(people, person) }):
		return fmt.Errorf("review: %s may not review it; it needs %s, other than who wrote it or ran the agent that did", person, strings.Join(slices.Sorted(maps.Keys(duties)), " and "))
	case r.Descriptive, r.Replay.passed():
		r.SignedBy = slices.Compact(slices.Sorted(slices.Values(append(r.SignedBy, person))))
	case r.CheckedBy != "":
		return errors.New("review: its content has been checked, and it must pass the replay before anyone signs it off")
	}
	r.CheckedBy = cmp.Or(r.CheckedBy, person)
	return nil
}

// replayed voids the sign-offs, which were given on another result.
func (r *Release) replayed(result *Replay) { r.Replay, r.SignedBy = result, nil }

// lacks says what must happen before it can be promoted, or nothing.
func (r *Release) lacks(duties map[string][]string) string {
	if !r.Descriptive && r.CheckedBy == "" {
		return "a content check"
	} else if !r.Descriptive && !r.Replay.passed() {
		return "a replay that passes"
	}
	var missing []string
	for _, duty := range slices.Sorted(maps.Keys(duties)) {
		if !slices.ContainsFunc(duties[duty], func(name string) bool { return slices.Contains(r.SignedBy, name) }) {
			missing = append(missing, "the sign-off of "+duty)
		}
	}
	return strings.Join(missing, " and ")
}

// next is the stage that follows. A descriptive change needs no trial.
func (r *Release) next() Stage {
	if r.Descriptive {
		return Production
	}
	return min(r.Stage+1, Production)
}
