package limits

import (
	"context"
	"encoding/hex"
	"time"

	"github.com/emmansun/gmsm/sm3"
)

type accountID struct{ what, scope string }

// An account is what this gateway has of one limit. It has one call to the
// store under way at most, and all who come meanwhile share the next.
type account struct {
	accountID
	name   string // in the store
	limits Limits
	// have is the tokens in stock, or the places taken.
	have int
	// dryUntil is when the store's bucket next has a token.
	dryUntil time.Time
	used     bool // since the last upkeep

	next     *round
	settling bool
}

// A round is one call to the store. The first granted of those who asked may pass.
type round struct {
	asked, granted int
	err            error // for the rest
	done           chan struct{}
}

// account needs l.mu.
func (l *Limiter) account(what string, scope Scope) *account {
	id := accountID{what, scope.Name}
	a := l.accounts[id]
	if a == nil {
		digest := sm3.Sum([]byte(what + "\n" + scope.Name)) // keeps subjects' names out of the store
		a = &account{accountID: id, name: hex.EncodeToString(digest[:16])}
		l.accounts[id] = a
	}
	a.limits, a.used = scope.Limits, true
	return a
}

// schedule returns a round that has not begun. It needs l.mu.
func (l *Limiter) schedule(a *account) *round {
	if a.next == nil {
		a.next = &round{done: make(chan struct{})}
	}
	if !a.settling {
		a.settling = true
		go l.settle(a)
	}
	return a.next
}

// ask joins the next round for one token or place. It needs l.mu, and the verdict must be awaited without.
func (l *Limiter) ask(a *account) ticket {
	r := l.schedule(a)
	r.asked++
	return ticket{r, r.asked}
}

func (l *Limiter) settle(a *account) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for r := a.next; r != nil; r = a.next {
		a.next = nil
		if a.what == Requests {
			l.draw(a, r)
		} else {
			l.occupy(a, r)
		}
		close(r.done)
	}
	a.settling = false
}

// unlocked lets go of l.mu for a call to the store, which has its own timeout.
func (l *Limiter) unlocked(call func(context.Context)) {
	l.mu.Unlock()
	defer l.mu.Lock()
	call(context.Background())
}

type ticket struct {
	round  *round
	number int
}

// verdict waits for the round.
func (t ticket) verdict() error {
	if <-t.round.done; t.number > t.round.granted {
		return t.round.err
	}
	return nil
}

// await is verdict within ctx. If the caller has left when it is granted, undo is called.
func (t ticket) await(ctx context.Context, undo func()) error {
	select {
	case <-t.round.done:
		return t.verdict()
	case <-ctx.Done():
		go func() {
			if t.verdict() == nil {
				undo()
			}
		}()
		return context.Cause(ctx)
	}
}
