// Package limits bounds the request rate, open streams and running tasks of
// each app and subject, over all the gateways of a store. docs/operators/limits.md is the reference.
package limits

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/config/settings"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// Limits are those of one app or subject.
type Limits = settings.Quota

// A Scope is someone whose use is counted. A call's scopes are tried in order,
// so the narrowest goes first: what it refuses then costs the others nothing.
type Scope struct {
	Name   string
	Limits Limits
}

// What can be exceeded.
const (
	Requests = "requests a second"
	Streams  = "open streams"
	Tasks    = "running tasks"
)

// An Exceeded is a refusal by a limit. Any other error is the store's, or the context's.
type Exceeded struct {
	What       string
	RetryAfter time.Duration
}

func (e *Exceeded) Error() string { return fmt.Sprintf("the limit on %s has been reached", e.What) }

// A Limiter is one gateway's part in the counting. It needs Run.
type Limiter struct {
	store  ledger.Quotas
	lease  time.Duration
	log    *slog.Logger
	holder string

	mu       sync.Mutex // never held across a call to the store
	accounts map[accountID]*account
	serial   uint64
	gateways int
}

// New returns a Limiter. If its gateway dies, its streams and tasks count for one more lease.
func New(store ledger.Quotas, lease time.Duration, log *slog.Logger) *Limiter {
	return &Limiter{store: store, lease: lease, log: log, holder: rand.Text(), accounts: map[accountID]*account{}}
}

// ShareAmong says how many gateways there are, with this one.
func (l *Limiter) ShareAmong(gateways int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.gateways = gateways
}

// Spend counts a request.
func (l *Limiter) Spend(ctx context.Context, scopes []Scope) error {
	for _, scope := range scopes {
		if scope.Limits.Rate > 0 {
			if err := l.spend(ctx, scope); err != nil {
				return err
			}
		}
	}
	return nil
}

// Stream counts an open stream until release, which does not block and may be called again.
func (l *Limiter) Stream(ctx context.Context, scopes []Scope) (release func(), err error) {
	return l.hold(Streams, scopes, func(scope Scope) (*account, error) { return l.enter(ctx, Streams, scope) })
}

// Task is Stream for a running task.
func (l *Limiter) Task(ctx context.Context, scopes []Scope) (release func(), err error) {
	return l.hold(Tasks, scopes, func(scope Scope) (*account, error) { return l.enter(ctx, Tasks, scope) })
}

// Adopt counts a task that is running already, whatever the limits. It does not block.
func (l *Limiter) Adopt(scopes []Scope) (release func()) {
	release, _ = l.hold(Tasks, scopes, func(scope Scope) (*account, error) { return l.force(Tasks, scope), nil })
	return release
}
