package memory

import (
	"context"
	"io"
	"slices"
)

// Each byte that is buffered counts for the copies that it leads to.
const (
	// BodyCopies is for a whole request or answer, which is also translated or guarded, and encrypted.
	BodyCopies = 3
	// EventCopies is for events, which are also framed in base64, and may wait at the socket.
	EventCopies = 4
)

// A Hold is the memory of one piece of work. All of it is given back when its last user releases it.
// A nil Hold has room for anything.
type Hold struct {
	budget  *Budget
	account *account
	size    int
	users   int
	onWait  func()
}

type holdKey struct{}

// With returns a context whose work is paid for by a Hold.
func With(ctx context.Context, h *Hold) context.Context { return context.WithValue(ctx, holdKey{}, h) }

// Of returns the Hold that pays for a context's work, or nil.
func Of(ctx context.Context) *Hold {
	h, _ := ctx.Value(holdKey{}).(*Hold)
	return h
}

// Share returns the Hold for one more user, or nil if all have released it.
func (h *Hold) Share() *Hold {
	if !h.lock() {
		return nil
	}
	defer h.budget.mu.Unlock()
	h.users++
	return h
}

// Inherit returns a new Hold of the same app's, with bytes that another has just stopped paying for. It is never refused.
func (h *Hold) Inherit(n int) *Hold {
	if !h.lock() {
		return nil
	}
	defer h.budget.mu.Unlock()
	heir := &Hold{budget: h.budget, account: h.account, users: 1}
	h.budget.add(heir, n)
	return heir
}

// Release ends one user's share.
func (h *Hold) Release() {
	if !h.lock() {
		return
	}
	defer h.budget.mu.Unlock()
	if h.users--; h.users > 0 {
		return
	}
	for _, w := range slices.Clone(h.account.queue) {
		if w.hold == h && h.budget.dequeue(w) { // what it got later would never be given back
			close(w.served)
		}
	}
	h.budget.giveBack(h, h.size)
}

// lock reports whether the Hold is in use, and then leaves the budget locked.
func (h *Hold) lock() bool {
	if h == nil {
		return false
	}
	if h.budget.mu.Lock(); h.users == 0 {
		h.budget.mu.Unlock()
		return false
	}
	return true
}

// Try takes room for new work, or for what one can do without. It never waits.
func (h *Hold) Try(n int) error {
	if n == 0 || !h.lock() {
		return nil
	}
	defer h.budget.mu.Unlock()
	if !h.budget.take(h, n, newWork) {
		return ErrFull
	}
	return nil
}

// Spare reports whether the app has room for new work.
func (h *Hold) Spare() bool {
	if !h.lock() {
		return true
	}
	defer h.budget.mu.Unlock()
	return h.budget.fits(h, 0, newWork)
}

// Cover makes the Hold at least n bytes, for what has been allocated already. It never waits.
func (h *Hold) Cover(n int) error {
	if !h.lock() {
		return nil
	}
	defer h.budget.mu.Unlock()
	if n > h.size && !h.budget.take(h, n-h.size, underWay) {
		return ErrFull
	}
	return nil
}

// Take takes room for work under way, and waits for it while ctx and the budget's patience last.
func (h *Hold) Take(ctx context.Context, n int) error {
	if n == 0 || !h.lock() {
		return nil
	}
	b := h.budget
	if b.take(h, n, underWay) {
		b.mu.Unlock()
		return nil
	}
	w, onWait := b.enqueue(h, n), h.onWait
	if b.mu.Unlock(); w == nil {
		return ErrFull
	} else if onWait != nil {
		onWait()
	}
	return b.await(ctx, w)
}

// OnWait has f called whenever Take is about to wait.
func (h *Hold) OnWait(f func()) {
	if h.lock() {
		defer h.budget.mu.Unlock()
		h.onWait = f
	}
}

// Give returns room that was taken.
func (h *Hold) Give(n int) {
	if n > 0 && h.lock() {
		defer h.budget.mu.Unlock()
		h.budget.giveBack(h, n)
	}
}

// A Buffer is a part of a Hold whose size comes and goes. It has one user at a time.
type Buffer struct {
	Hold *Hold
	size int
}

// Resize waits as Take does.
func (b *Buffer) Resize(ctx context.Context, size int) error {
	return b.resized(size, b.Hold.Take(ctx, max(size-b.size, 0)))
}

// Grow is Resize to n bytes more.
func (b *Buffer) Grow(ctx context.Context, n int) error { return b.Resize(ctx, b.size+n) }

// Inherit makes the Buffer at least that size, with bytes that another has just stopped paying for. It is never refused.
func (b *Buffer) Inherit(size int) {
	if size > b.size && b.Hold.lock() {
		defer b.Hold.budget.mu.Unlock()
		b.Hold.budget.add(b.Hold, size-b.size)
		b.size = size
	}
}

// Shrink makes the Buffer at most that size.
func (b *Buffer) Shrink(size int) { _ = b.resized(min(size, b.size), nil) }

func (b *Buffer) resized(size int, err error) error {
	if err == nil {
		b.Hold.Give(b.size - size)
		b.size = size
	}
	return err
}

// Metered returns a whole body, of which each byte beyond those paid for is charged as it is read.
func Metered(body io.Reader, paid int, charge func(n int) error) io.Reader {
	return &meter{body, paid, charge}
}

type meter struct {
	io.Reader
	credit int
	charge func(int) error
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	owed := max(n-m.credit, 0)
	if refused := m.charge(BodyCopies * owed); refused != nil {
		return 0, refused
	}
	m.credit += owed - n
	return n, err
}
