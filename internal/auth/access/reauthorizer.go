package access

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/auth/policy"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/revocation"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// Withdrawn is the end of what is no longer allowed.
func Withdrawn(cause error) *relay.End {
	return &relay.End{Reason: envelope.ReasonDenied, Cause: cause}
}

// A Revoked names what was revoked.
type Revoked struct{ revocation.Target }

func (r Revoked) Error() string {
	if r.IsOfSessions() {
		return "a session of this caller's has loaded an asset that is now revoked; start afresh, call open_session, and send the new ID in the header Qifeng-Session"
	}
	return fmt.Sprintf("this %s has been revoked", r.Kind)
}

var endExpired = &relay.End{Reason: envelope.ReasonExpired, Cause: errors.New("the caller's credentials have expired")}

// A Watch is an open call, or a running task, that must stay authorised.
type Watch struct {
	Asker
	Needs []Need
	// Current, if set, returns who asks under the config in force, in place of the Asker. It must not wait.
	Current func() Asker
	// Tools and Recipient, an encryption key, may be revoked too.
	Tools     []string
	Recipient string
	// Session, if set, is its agent's with the asset registry.
	Session *revocation.Claim
	// Review, if set, returns how a new config ends it, or nil. It must not wait.
	Review func() *relay.End
	// Recheck, if set, fails with a *relay.End for credentials that are no longer good.
	Recheck func(context.Context) error
	// Patient is for a task or a recording. Nothing but a denial ends it, as it delivers nothing.
	Patient bool
	// End is called at most once, and must not block.
	End func(*relay.End)

	confirmed time.Time // once watched, this and the next four belong to the recheck loop
	asker     Asker
	review    int64 // the Reauthorizer's reviews when asker was found
	size      int
	asked     digest
	checking  atomic.Bool // the loop has lent them to a check of the credentials
}

func (w *Watch) revokedIn(list revocation.List) (revocation.Target, bool) {
	targets := revocation.Targets(w.Caller, w.Tools...)
	if w.Recipient != "" {
		targets = append(targets, revocation.Target{Kind: revocation.Key, ID: w.Recipient, App: w.Caller.App})
	}
	if target, revoked := list.Match(targets); revoked {
		return target, true
	}
	return list.Holds(w.Session)
}

// A Reauthorizer ends what is no longer authorised.
type Reauthorizer struct {
	Policy      policy.PDP
	Interval    time.Duration
	Revocations *revocation.Mirror
	// OnRevocations is told of each new list, and must not block.
	OnRevocations func(revocation.List)

	watches sync.Map
	reviews atomic.Int64
	working sync.WaitGroup
}

// Check fails if the caller or its tool is revoked, or if that cannot be told.
func (wd *Reauthorizer) Check(caller *identity.Caller, tool string) error {
	return wd.check(func(list revocation.List) (revocation.Target, bool) {
		return list.Match(revocation.Targets(caller, tool))
	})
}

// CheckSession is Check for a call's session with the asset registry.
func (wd *Reauthorizer) CheckSession(claim *revocation.Claim) error {
	return wd.check(func(list revocation.List) (revocation.Target, bool) { return list.Holds(claim) })
}

func (wd *Reauthorizer) check(revokedIn func(revocation.List) (revocation.Target, bool)) error {
	list, err := wd.Revocations.Current()
	if target, revoked := revokedIn(list); revoked {
		return Revoked{target}
	}
	return err
}

// Admit starts to watch, unless the caller is revoked or that cannot be told.
func (wd *Reauthorizer) Admit(w *Watch) (stop func(), err error) {
	w.confirmed = time.Now()
	wd.watches.Store(w, nil) // first, so that no revocation falls between
	if err = wd.check(w.revokedIn); errors.As(err, new(Revoked)) || err != nil && !w.Patient {
		wd.watches.Delete(w)
		return nil, err
	}
	if w.Patient || w.Caller.Expires.IsZero() {
		return func() { wd.watches.Delete(w) }, nil
	}
	expiry := time.AfterFunc(time.Until(w.Caller.Expires), func() { wd.end(w, endExpired) })
	return func() {
		expiry.Stop()
		wd.watches.Delete(w)
	}, nil
}

func (wd *Reauthorizer) end(w *Watch, end *relay.End) {
	if w.Patient && end.Reason != envelope.ReasonDenied {
		return
	}
	if _, watched := wd.watches.LoadAndDelete(w); watched {
		w.End(end)
	}
}

// Review holds what is watched to a new config.
func (wd *Reauthorizer) Review() {
	wd.reviews.Add(1)
	for key := range wd.watches.Range {
		if w := key.(*Watch); w.Review != nil {
			if end := w.Review(); end != nil {
				wd.end(w, end)
			}
		}
	}
}

// Run watches until ctx ends. A slow PDP does not hold up a revocation.
func (wd *Reauthorizer) Run(ctx context.Context) {
	wd.working.Go(func() { retry.Every(ctx, wd.Interval/5, func() { wd.recheck(ctx) }) })
	version := 0
	retry.Every(ctx, revocation.PollInterval, func() { version = wd.applyRevocations(version) })
	wd.working.Wait()
}

func (wd *Reauthorizer) applyRevocations(applied int) int {
	list, version, err := wd.Revocations.Refresh()
	if err == nil && version == applied {
		return applied
	}
	for key := range wd.watches.Range {
		if w := key.(*Watch); err != nil {
			wd.end(w, &relay.End{Reason: envelope.ReasonUnavailable, Cause: err})
		} else if target, revoked := w.revokedIn(list); revoked {
			wd.end(w, Withdrawn(Revoked{target}))
		}
	}
	if err != nil {
		return applied
	}
	wd.OnRevocations(list)
	return version
}
