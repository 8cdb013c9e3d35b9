package mcpcodec

import (
	"context"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/transport/sock"
)

// maxKept is the largest buffer that a feed keeps between reads.
const maxKept = 64 << 10

// A feed is a stream that the codec writes. It implements upstream.Body.
type feed struct {
	// ctx ends with the caller's, at the deadline, or when the feed is closed.
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	// next waits while ctx lasts, and appends whole events. With the last it returns io.EOF.
	next func(dst []byte) ([]byte, error)
	// ready reports whether next would return at once. Whoever makes it so must call wake.
	ready func() bool
	waker atomic.Pointer[sock.Waker] // nil unless it is polled

	buffer, unread []byte
	err            error
}

func newFeed(ctx context.Context, deadline time.Time) *feed {
	f := new(feed)
	f.ctx, f.cancel = context.WithCancelCause(ctx)
	f.timer = time.AfterFunc(time.Until(deadline), func() { f.cancel(os.ErrDeadlineExceeded) })
	return f
}

func (f *feed) Read(p []byte) (int, error) {
	for len(f.unread) == 0 && f.err == nil {
		if f.waker.Load() != nil && !f.ready() && f.ctx.Err() == nil {
			f.buffer, f.unread = nil, nil
			return 0, syscall.EAGAIN
		}
		if cap(f.buffer) > maxKept {
			f.buffer, f.unread = nil, nil
		}
		f.buffer, f.err = f.next(f.buffer[:0])
		f.unread = f.buffer
	}
	n := copy(p, f.unread)
	if f.unread = f.unread[n:]; n > 0 || len(f.unread) > 0 { // p may have no room
		return n, nil
	}
	return 0, f.err
}

func (f *feed) SetDeadline(t time.Time) {
	if f.timer.Stop(); !t.IsZero() {
		f.waker.Store(nil)
		f.timer.Reset(time.Until(t))
	}
}

func (f *feed) Poll(w sock.Waker) bool {
	f.waker.Store(&w)
	return true
}

func (f *feed) wake() {
	if f == nil {
		return
	} else if w := f.waker.Load(); w != nil {
		(*w).Wake()
	}
}

func (f *feed) Cut() { f.Close() }

func (f *feed) Close() {
	f.timer.Stop()
	f.cancel(nil)
	f.wake()
}

// appendEvent appends nothing for nil.
func appendEvent(dst, data []byte) []byte {
	if data == nil {
		return dst
	}
	return sse.Event{Data: data}.Append(dst)
}
