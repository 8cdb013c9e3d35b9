package catchup

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/state/audit"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
)

// revocations returns those that the ledger lacks. What it has in force is neither lifted
// nor shortened, since whoever can write the log could have removed a later word.
func (m *Mender) revocations(ctx context.Context, changes []audit.Change) (lacking []revocation.Entry, lifted []string, err error) {
	words := lastWords(changes)
	if len(words) == 0 {
		return nil, nil, nil
	}
	list, err := revocation.NewTable(m.Store, m.Vault).Read(ctx)
	for _, word := range words.Entries() {
		switch standing := list[word.Target]; {
		case !word.At.After(standing.At):
		case standing.At.IsZero() || !standing.InForce():
			if word.InForce() {
				lacking = append(lacking, word)
			}
		case word.Lifted:
			lifted = append(lifted, word.String())
		case !standing.Until.IsZero() && (word.Until.IsZero() || word.Until.After(standing.Until)):
			lacking = append(lacking, word)
		}
	}
	return lacking, lifted, err
}

// lastWords leaves out a change that failed, which is recorded once before it is tried and once with its error.
func lastWords(changes []audit.Change) revocation.List {
	slices.SortStableFunc(changes, func(a, b audit.Change) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.Error, b.Error)) })
	said, seen := map[revocation.Target][]revocation.Entry{}, map[string]bool{}
	for _, c := range changes {
		if seen[c.ID] || c.Action == audit.Purge {
			continue
		}
		seen[c.ID] = true
		kind, id, _ := strings.Cut(c.Target, ":")
		word := revocation.Entry{Target: revocation.Target{Kind: kind, ID: id, App: c.App}, At: c.At, Until: c.Until, Reason: c.Reason, Lifted: c.Action == audit.Lift}
		if before := said[word.Target]; c.Error == "" {
			said[word.Target] = append(before, word)
		} else if n := len(before) - 1; n >= 0 && before[n].Lifted == word.Lifted && before[n].Until.Equal(word.Until) {
			said[word.Target] = before[:n]
		}
	}
	list := revocation.List{}
	for target, words := range said {
		if len(words) > 0 {
			list[target] = words[len(words)-1]
		}
	}
	return list
}

// purged tells the keys that were removed on purpose, perhaps while no gateway ran to record it.
func (m *Mender) purged(ctx context.Context, f *findings) func(*key) bool {
	var purges []audit.Change
	if len(f.keys) > 0 {
		waiting, _ := (&audit.Ledger{Records: m.Store, Vault: m.Vault}).Waiting(ctx) // at worst, a key too many is marked
		purges = slices.DeleteFunc(slices.Concat(f.changes, waiting), func(c audit.Change) bool { return c.Action != audit.Purge || c.Error != "" })
	}
	return func(k *key) bool {
		return slices.ContainsFunc(purges, func(c audit.Change) bool { return c.Target == "app:"+k.app && !c.At.Before(k.used) })
	}
}
