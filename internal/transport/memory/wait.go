package memory

import (
	"context"
	"slices"

	"github.com/qifeng-gateway/qifeng/internal/retry"
)

// A waiter is work under way that needs more than there is room for.
type waiter struct {
	hold       *Hold
	held, need int
	served     chan struct{}
}

// enqueue returns nil if waiting could not help. Waiters may hold only half of the
// budget between them, since they would otherwise wait for each other.
func (b *Budget) enqueue(h *Hold, need int) *waiter {
	if size := h.size + need; size > underWay*(b.limit-size) || b.stuck+h.size > b.limit/2 {
		return nil
	}
	w := &waiter{hold: h, held: h.size, need: need, served: make(chan struct{})}
	h.account.queue, b.waiting[h.account] = append(h.account.queue, w), true
	b.stuck += w.held
	return w
}

// dequeue reports whether the waiter had yet to be served.
func (b *Budget) dequeue(w *waiter) bool {
	a := w.hold.account
	i := slices.Index(a.queue, w)
	if i < 0 {
		return false
	}
	if a.queue = slices.Delete(a.queue, i, i+1); len(a.queue) == 0 {
		delete(b.waiting, a)
	}
	b.stuck -= w.held
	return true
}

// serveWaiters takes each app's in the order of their coming.
func (b *Budget) serveWaiters() {
	for a := range b.waiting {
		for len(a.queue) > 0 && b.take(a.queue[0].hold, a.queue[0].need, underWay) {
			close(a.queue[0].served)
			b.dequeue(a.queue[0])
		}
	}
}

func (b *Budget) await(ctx context.Context, w *waiter) error {
	ctx, cancel := context.WithTimeoutCause(ctx, b.patience, ErrFull)
	defer cancel()
	if retry.Await(ctx, w.served) {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.dequeue(w) {
		return nil
	}
	b.serveWaiters() // it may have kept smaller ones waiting
	return context.Cause(ctx)
}
