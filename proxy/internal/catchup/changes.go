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

// carriedOut returns the changes in their order, each once. It leaves out one that
// failed, which is recorded once before it is tried and once with its error.
func carriedOut(changes []audit.Change) []audit.Change {
	slices.SortStableFunc(changes, func(a, b audit.Change) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.Error, b.Error)) })
	var done []audit.Change
	seen := map[string]bool{}
	for _, c := range changes {
		if seen[c.ID] {
			continue
		}
		if seen[c.ID] = true; c.Error == "" {
			done = append(done, c)
			continue
		}
		for i, tried := range slices.Backward(done) {
			if tried.Target == c.Target && tried.App == c.App {
				if tried.Action == c.Action && tried.Until.Equal(c.Until) {
					done = slices.Delete(done, i, i+1)
				}
				break
			}
		}
	}
	return done
}

func lastWords(changes []audit.Change) revocation.List {
	list := revocation.List{}
	for _, c := range carriedOut(slices.DeleteFunc(slices.Clone(changes), func(c audit.Change) bool { return c.Action == audit.Purge })) {
		kind, id, _ := strings.Cut(c.Target, ":")
		target := revocation.Target{Kind: kind, ID: id, App: c.App}
		list[target] = revocation.Entry{Target: target, At: c.At, Until: c.Until, Reason: c.Reason, Lifted: c.Action == audit.Lift}
	}
	return list
}

// purged tells the keys that were removed on purpose, perhaps while no gateway ran to record it.
func (m *Mender) purged(ctx context.Context, f *findings) func(*key) bool {
	var purges []audit.Change
	if len(f.keys) > 0 {
		waiting, _ := (&audit.Ledger{Records: m.Store, Vault: m.Vault}).Waiting(ctx) // at worst, a key too many is marked
		purges = carriedOut(slices.DeleteFunc(slices.Concat(f.changes, waiting), func(c audit.Change) bool { return c.Action != audit.Purge }))
	}
	return func(k *key) bool {
		return slices.ContainsFunc(purges, func(c audit.Change) bool { return c.Target == "app:"+k.app && !c.At.Before(k.used) })
	}
}
