package catalogue

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/mcp"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
)

// followInterval is how soon a gateway learns what another has seen.
const followInterval = 250 * time.Millisecond

// Changes has, for each definition that was seen to change, the time of the pin that it broke.
// It is stored, so that neither a restart nor changing back brings it into use again.
type Changes map[string]time.Time

// with returns both together, and changes neither.
func (c Changes) with(other Changes) Changes {
	merged := make(Changes, len(c))
	maps.Copy(merged, c)
	for name, pinned := range other {
		if !merged.covers(name, pinned) {
			merged[name] = pinned
		}
	}
	return merged
}

func (c Changes) covers(name string, pinned time.Time) bool {
	known, seen := c[name]
	return seen && !pinned.After(known)
}

func (c Changes) equal(other Changes) bool { return maps.EqualFunc(c, other, time.Time.Equal) }

// Changed returns, in order, the labels of what is refused for differing from its pin.
func (k *Keeper) Changed() (labels []string) {
	v := k.view.Load()
	for kind := range kinds {
		for _, name := range slices.Sorted(maps.Keys(k.seenOf(kind))) {
			if v.of(kind, name).changed(name) {
				labels = append(labels, kind.Label(name))
			}
		}
	}
	return labels
}

// Observe compares a list that a route's one server gave a caller, which need not be what it shows the gateway.
func (k *Keeper) Observe(ctx context.Context, kind Kind, items []mcp.Item) {
	s, broken := k.view.Load().servers[0][kind], Changes{}
	for _, item := range items {
		if pin := s.pins[item.Name]; pin != nil && !s.changed(item.Name) && !pin.Matches(item.Definition) {
			broken[item.Name] = pin.PinnedAt
		}
	}
	if len(broken) > 0 {
		k.note(kind, broken)
		if k.shareChanges(ctx, kind) != nil {
			k.watches[0].pollers[kind].Suspect() // which tries until they are stored
		}
	}
}

func (k *Keeper) seenOf(kind Kind) Changes {
	k.publishing.Lock()
	defer k.publishing.Unlock()
	return k.seen[kind]
}

// note has changes refused, and touches only the servers for which they are news.
func (k *Keeper) note(kind Kind, changes Changes) {
	v, news := k.view.Load(), map[int]Changes{}
	for name, pinned := range changes {
		place := k.route.ServerOf(name)
		if place < 0 || v.servers[place][kind].changes.covers(name, pinned) {
			continue
		} else if news[place] == nil {
			news[place] = Changes{}
		}
		news[place][name] = pinned
	}
	for place, changes := range news {
		k.publish(place, kind, func(s *standing) bool {
			s.changes = s.changes.with(changes)
			return true
		})
	}
	k.publishing.Lock()
	defer k.publishing.Unlock()
	for name, pinned := range changes {
		if !k.seen[kind].covers(name, pinned) {
			k.seen[kind] = k.seen[kind].with(changes)
			break
		}
	}
}

func (k *Keeper) rowName(kind Kind) string {
	return "changed-" + kind.String() + "s " + k.route.Path
}

// shareChanges merges what this gateway has seen with what the store has.
func (k *Keeper) shareChanges(ctx context.Context, kind Kind) error {
	name := k.rowName(kind)
	row, err := k.changes.Get(ctx, name)
	for err == nil {
		k.note(kind, row.Value)
		seen := k.seenOf(kind)
		if seen.equal(row.Value) {
			return nil
		}
		row, err = k.changes.Swap(ctx, name, row, k.changes.Seal(name, seen, time.Now().Add(vault.Forever)))
	}
	return err
}

// followChanges leaves a failing store to the polls, which report it.
func (k *Keeper) followChanges(ctx context.Context) {
	var known [kinds]vault.Row[Changes]
	retry.Every(ctx, followInterval, func() {
		for kind := range kinds {
			if !slices.ContainsFunc(k.view.Load().servers, func(of [kinds]*standing) bool { return len(of[kind].pins) > 0 }) {
				continue
			}
			if row, err := k.changes.GetUnless(ctx, k.rowName(kind), known[kind]); err == nil && !row.Is(known[kind]) {
				k.note(kind, row.Value)
				known[kind] = row
			}
		}
	})
}

func (k *Keeper) announce(kind Kind, last, next *standing) {
	for name := range next.changes {
		if next.changed(name) && !last.changed(name) {
			k.log.Error("ALERT: a "+kind.String()+` has changed, and is refused until it is pinned again; see "qifeng tools diff"`, "alert", true, kind.String(), name)
		}
	}
}
