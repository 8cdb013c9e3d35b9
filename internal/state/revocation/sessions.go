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
	// Sessions does so for all of an app's callers. It stands in for sessions that are unknown, or more than the list has room for.
	Sessions = "sessions"
)

// maxSessions leaves most of the list to the other kinds.
const maxSessions = MaxEntries / 2

// CallerTarget is the one of that kind.
func CallerTarget(p identity.Principal) Target {
	return Target{Caller, p.Tenant + "/" + p.Subject, p.App}
}

// A Claim is what a call says of its session. The ID is whichever it names, and Opened is zero unless that is a valid one of its caller's.
type Claim struct {
	Caller identity.Principal
	ID     string
	Opened time.Time
}

// Holds returns what holds back a call with that claim. A nil one is never held.
func (l List) Holds(c *Claim) (Target, bool) {
	if c == nil {
		return Target{}, false
	}
	targets := append(make([]Target, 0, 3), Target{Session, c.ID, c.Caller.App})
	for _, target := range [...]Target{CallerTarget(c.Caller), {Sessions, c.Caller.App, c.Caller.App}} {
		if !c.Opened.After(l[target].At) {
			targets = append(targets, target)
		}
	}
	return l.Match(targets)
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
				changed = l.hold(target, at, until, asset) || changed
			}
		}
		return changed, nil
	})
}

// EndAllSessions takes all callers of some apps.
func (t Table) EndAllSessions(ctx context.Context, apps []string, at, until time.Time, asset string) error {
	return t.update(ctx, func(l List) (changed bool, _ error) {
		for _, app := range apps {
			changed = l.hold(Target{Sessions, app, app}, at, until, asset) || changed
		}
		return changed, nil
	})
}

func (l List) hold(target Target, at, until time.Time, asset string) bool {
	return l.add(Entry{Target: target, At: at, Until: until, Reason: fmt.Sprintf("%.400s was revoked", asset), Swept: true})
}
