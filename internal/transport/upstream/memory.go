package upstream

import (
	"context"
	"io"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
)

// quietBuffer is how much of a stream's buffer its call has paid for already.
const quietBuffer = 4 << 10

// A payer is charged for what is read of a response, and waits for room while ctx lasts.
type payer struct {
	ctx  context.Context
	hold *memory.Hold
}

// meter has a response paid for by the work that ctx belongs to, or else by its caller's app until it is closed.
func (c *Client) meter(ctx context.Context, request *Request, r *Response) {
	if r.payer.hold != nil { // a codec has passed it on as it came
		return
	}
	hold := memory.Of(ctx).Share()
	if hold == nil && request.Caller != nil {
		hold = c.Memory.Open(request.Caller.App)
	}
	if r.payer = (payer{ctx, hold}); r.stream != nil {
		r.stream.ChargeTo(hold)
	}
}

// ReadAll returns a whole body of at most limit bytes.
func (r *Response) ReadAll(limit int) ([]byte, error) {
	paid := memory.Buffer{Hold: r.payer.hold}
	body, err := r.readAll(limit, func(n int) error { return paid.Grow(r.payer.ctx, n) })
	if err != nil { // others may be waiting for just this
		paid.Shrink(0)
		return nil, err
	}
	return body, nil
}

func (r *Response) readAll(limit int, take func(int) error) ([]byte, error) {
	if r.length > limit {
		return nil, ErrTooLarge
	}
	declared := max(r.length, 0)
	if err := take(memory.BodyCopies * declared); err != nil { // at once, so that it waits with nothing in hand
		return nil, err
	}
	body, err := r.readToEnd(memory.Metered(io.LimitReader(r, int64(limit)+1), declared, take))
	if len(body) > limit {
		return nil, ErrTooLarge
	} else if err == nil && r.unframed && !r.showsItsEnd(body) {
		return nil, ErrNoEnd
	}
	return body, err
}

func (r *Response) readToEnd(body io.Reader) ([]byte, error) {
	if r.room == nil {
		return io.ReadAll(body)
	}
	r.room.Reset()
	_, err := r.room.ReadFrom(body)
	return r.room.Bytes(), err
}

// Events reads the body as a stream, whose events have at most limit bytes.
func (r *Response) Events(limit int) *sse.Reader {
	events, buffer := sse.NewReader(r, limit), memory.Buffer{Hold: r.payer.hold}
	events.Resizing = func(size int) error { return buffer.Resize(r.payer.ctx, memory.EventCopies*max(size-quietBuffer, 0)) }
	return events
}
