package revocation

import (
	"context"
	"fmt"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
)

// These kinds hold back the agents that have loaded a revoked asset.
const (
	// Session refuses the calls that name one.
	Session = "session"
	// Caller refuses a caller's that name none which was opened later.
	Caller = "caller"
	// Sessions does so for all of an app's callers. It stands in for more sessions than the list has room for.
	Sessions = "sessions"
)

// maxSessions leaves most of the list to the other kinds.
const maxSessions = MaxEntries / 2

// CallerTarget is the one of that kind.
func CallerTarget(p identity.Principal) Target {
	return Target{Caller, p.Tenant + "/" + p.Subject, p.App}
}

// SessionTargets returns all by which a call can be held back. The ID is whichever it names, and opened is zero unless that is a valid one of its caller's.
func (l List) SessionTargets(p identity.Principal, id string, opened time.Time) []Target {
	targets := append(make([]Target, 0, 3), Target{Session, id, p.App})
	for _, target := range [...]Target{CallerTarget(p), {Sessions, p.App, p.App}} {
		if standing, listed := l[target]; !listed || !opened.After(standing.At) {
			targets = append(targets, target)
		}
	}
	return targets
}

// IsOfSessions reports whether it has one of those kinds.
func (t Target) IsOfSessions() bool {
	return t.Kind == Session || t.Kind == Caller || t.Kind == Sessions
}

// EndSessions takes callers by the IDs of their sessions. Given the same time again, it changes nothing.
func (t Table) EndSessions(ctx context.Context, sessions map[string]identity.Principal, at, until time.Time, asset string) error {
	return t.update(ctx, func(l List) (changed bool, _ error) {
		fresh := 0
		for id, p := range sessions {
			if _, listed := l[Target{Session, id, p.App}]; !listed {
				fresh++
			}
		}
		roomy := fresh == 0 || len(l)+2*fresh <= maxSessions
		for id, p := range sessions {
			targets := []Target{{Sessions, p.App, p.App}}
			if roomy {
				targets = []Target{{Session, id, p.App}, CallerTarget(p)}
			}
			for _, target := range targets {
				changed = l.add(Entry{Target: target, At: at, Until: until, Reason: fmt.Sprintf("%.400s was revoked", asset), Swept: true}) || changed
			}
		}
		return changed, nil
	})
}
