// Package memory shares out the room for requests, answers and queues between apps.
//
// An app may hold only a multiple of what is still free. So the one that holds
// most is refused first, and whatever it does, there is room left for the others.
package memory

import (
	"errors"
	"sync"
	"time"
)

// An app may hold this many times the free room. Work under way gets further than
// new work, which leaves it room to finish: alone, seven eighths against three quarters.
const (
	newWork  = 3
	underWay = 7
)

// ErrFull says that an app has no room for more.
var ErrFull = errors.New("the app has used up its share of limits.memory")

// A Budget is one gateway's memory.
type Budget struct {
	limit    int
	patience time.Duration

	mu       sync.Mutex // also guards the accounts and holds
	used     int
	accounts map[string]*account // by app
	waiting  map[*account]bool   // those with a queue
	stuck    int                 // what the waiters hold
}

type account struct {
	held  int
	queue []*waiter
}

// NewBudget returns a Budget of limit bytes, for which work under way waits as long as patience.
func NewBudget(limit int, patience time.Duration) *Budget {
	return &Budget{limit: limit, patience: patience, accounts: map[string]*account{}, waiting: map[*account]bool{}}
}

// Open returns an empty Hold of an app's, which must be released. A nil Budget gives a nil Hold.
func (b *Budget) Open(app string) *Hold {
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	a := b.accounts[app]
	if a == nil {
		a = new(account)
		b.accounts[app] = a
	}
	return &Hold{budget: b, account: a, users: 1}
}

// Held returns the bytes of each app that has called.
func (b *Budget) Held() map[string]int {
	b.mu.Lock()
	defer b.mu.Unlock()
	held := make(map[string]int, len(b.accounts))
	for app, a := range b.accounts {
		held[app] = a.held
	}
	return held
}

// fits reports whether a hold's app, with n more bytes, stays within a multiple of the free room.
func (b *Budget) fits(h *Hold, n, multiple int) bool {
	return h.account.held+n <= multiple*(b.limit-b.used-n)
}

func (b *Budget) take(h *Hold, n, multiple int) (taken bool) {
	if taken = b.fits(h, n, multiple); taken {
		b.add(h, n)
	}
	return taken
}

func (b *Budget) add(h *Hold, n int) {
	h.size, h.account.held, b.used = h.size+n, h.account.held+n, b.used+n
}

func (b *Budget) giveBack(h *Hold, n int) {
	b.add(h, -n)
	b.serveWaiters()
}
