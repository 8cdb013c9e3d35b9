package mcpcodec

import (
	"context"
	"os"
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
		if cap(f.buffer) > maxKept {
			f.buffer, f.unread = nil, nil
		}
		f.buffer, f.err = f.next(f.buffer[:0])
		f.unread = f.buffer
	}
	n := copy(p, f.unread)
	if f.unread = f.unread[n:]; n > 0 {
		return n, nil
	}
	return 0, f.err
}

func (f *feed) SetDeadline(t time.Time) {
	if f.timer.Stop(); !t.IsZero() {
		f.timer.Reset(time.Until(t))
	}
}

func (f *feed) Poll(sock.Waker) bool { return false }

func (f *feed) Cut() { f.Close() }

func (f *feed) Close() {
	f.timer.Stop()
	f.cancel(nil)
}

// appendEvent appends nothing for nil.
func appendEvent(dst, data []byte) []byte {
	if data == nil {
		return dst
	}
	return sse.Event{Data: data}.Append(dst)
}
