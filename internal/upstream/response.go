package upstream

import (
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"
)

// ErrTooLarge says that a whole body is over the limit.
var ErrTooLarge = errors.New("the response body is over the limit")

// A Response reads as its body, without framing or content coding.
type Response struct {
	Status int

	header   []field
	isStream bool
	toHEAD   bool
	framing  framedBody
	decode   decoder // nil once it has been started
	body     io.Reader

	conn     *conn
	pool     *pool
	disarm   func() bool // stops the cancellation, and reports if it was in time
	leave    func()      // gives up its place in the route's concurrency, once
	reusable bool
	done     atomic.Bool // the connection is no longer ours
}

// Read starts the decoder late, since that waits for input.
func (r *Response) Read(p []byte) (int, error) {
	if r.decode != nil {
		decoded, err := r.decode(r.body)
		if err != nil {
			return 0, err
		}
		r.body, r.decode = decoded, nil
	}
	n, err := r.body.Read(p)
	if errors.Is(err, io.EOF) && r.framing.err != nil { // a decoder may take a cut for its end
		err = r.framing.err
	}
	return n, err
}

// ReadAll returns a whole body of at most limit bytes.
func (r *Response) ReadAll(limit int) ([]byte, error) {
	if r.framing.left > limit {
		return nil, ErrTooLarge
	}
	body, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(body) > limit {
		return nil, ErrTooLarge
	}
	return body, err
}

// IsStream reports whether this is a stream in the profile's sense.
func (r *Response) IsStream() bool { return r.isStream }

// Headers returns those of the lower-case names that are present, repeats joined.
func (r *Response) Headers(names []string) map[string]string {
	headers := map[string]string{}
	for _, f := range r.header {
		if earlier, repeated := headers[f.name]; repeated {
			headers[f.name] = earlier + ", " + f.value
		} else if slices.Contains(names, f.name) {
			headers[f.name] = f.value
		}
	}
	return headers
}

// SetDeadline moves the deadline for reading. The zero time removes it.
func (r *Response) SetDeadline(t time.Time) { _ = r.conn.SetDeadline(t) }

// Cut makes reads fail, and may interrupt one. It does nothing after Close.
func (r *Response) Cut() {
	r.leave()
	if r.done.CompareAndSwap(false, true) {
		r.conn.discard()
	}
}

// Close gives the connection back only if the body was read to its end.
func (r *Response) Close() {
	r.leave()
	if r.disarm() && !r.done.Swap(true) && r.reusable && r.framing.drained() {
		r.pool.put(r.conn)
	} else {
		r.conn.discard()
	}
}
