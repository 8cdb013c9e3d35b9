package limits

import (
	"context"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/ledger"
)

// placeRetry is a guess, since nobody knows when a stream or task will end.
const placeRetry = time.Second

func placesOf(l Limits, what string) int {
	if what == Streams {
		return l.Streams
	}
	return l.Tasks
}

// hold takes a place in every scope that has a limit, or in none.
func (l *Limiter) hold(what string, scopes []Scope, take func(Scope) (*account, error)) (release func(), err error) {
	var held []*account
	for _, scope := range scopes {
		if placesOf(scope.Limits, what) == 0 {
			continue
		}
		a, err := take(scope)
		if err != nil {
			l.leave(held...)
			return nil, err
		}
		held = append(held, a)
	}
	return sync.OnceFunc(func() { l.leave(held...) }), nil
}

func (l *Limiter) enter(ctx context.Context, what string, scope Scope) (*account, error) {
	l.mu.Lock()
	a := l.account(what, scope)
	if a.have >= placesOf(scope.Limits, what) {
		l.mu.Unlock()
		return nil, &Exceeded{what, placeRetry}
	}
	t := l.ask(a)
	l.mu.Unlock()
	return a, t.await(ctx, func() { l.leave(a) })
}

func (l *Limiter) force(what string, scope Scope) *account {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.account(what, scope)
	a.have++
	l.schedule(a)
	return a
}

func (l *Limiter) leave(held ...*account) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range held {
		a.have--
		l.schedule(a)
	}
}

// occupy tells the store the whole count and not a change, so each call mends
// whatever an earlier one left in doubt. It needs l.mu.
func (l *Limiter) occupy(a *account, r *round) {
	l.serial++
	claim := ledger.Claim{Holder: l.holder, Serial: l.serial, Keep: a.have, More: r.asked, Limit: placesOf(a.limits, a.what), Lease: l.lease}
	var got int
	if l.unlocked(func(ctx context.Context) { got, r.err = l.store.Occupy(ctx, a.name, claim) }); r.err != nil {
		return
	}
	if r.granted = got; got < r.asked {
		r.err = &Exceeded{a.what, placeRetry}
	}
	a.have += got
}
