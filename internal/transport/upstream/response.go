package upstream

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/transport/h2"
	"github.com/qifeng-gateway/qifeng/internal/transport/sock"
)

// ErrTooLarge says that a whole body is over the limit.
var ErrTooLarge = errors.New("the response body is over the limit")

// A Response reads as its body, without framing or content coding.
type Response struct {
	Status int
	Body

	header   []field
	isStream bool
	length   int        // if it is known
	unframed bool       // it ends with the connection
	stream   *h2.Stream // if it has one, which buffers in place of the kernel
	payer    payer
	place    *place
	health   *health // nil if nobody cares how its reads go
	cut      atomic.Bool
	room     *bytes.Buffer // for the whole body, or nil
}

func (r *Response) Read(p []byte) (int, error) {
	n, err := r.Body.Read(p)
	if err != nil && !errors.Is(err, syscall.EAGAIN) && r.health != nil && !r.cut.Load() {
		r.health.noteRead(r.payer.ctx, err)
	}
	return n, err
}

// Cut implements Body.
func (r *Response) Cut() {
	r.cut.Store(true)
	r.place.leave()
	r.Body.Cut()
}

// Close implements Body.
func (r *Response) Close() {
	if r.place != nil {
		r.place.disarm()
		r.place.leave()
	}
	r.Body.Close()
	r.payer.hold.Release()
	r.payer.hold = nil
}

// A Body is what follows a response's header.
type Body interface {
	io.Reader
	// SetDeadline moves the deadline for reading. The zero time removes it.
	SetDeadline(time.Time)
	// Poll makes reads fail with syscall.EAGAIN where they would wait, and has w woken when that may
	// have changed, until a deadline is set. It reports false if this body can only be waited for.
	Poll(w sock.Waker) bool
	// Cut makes reads fail, and may interrupt one. It does nothing after Close.
	Cut()
	// Close must follow the last read.
	Close()
}

// IsStream reports whether this is a stream in the profile's sense.
func (r *Response) IsStream() bool { return r.isStream }

func isStream(status int, contentType string, toHEAD bool) bool {
	mediaType, _, _ := mime.ParseMediaType(contentType)
	return status == http.StatusOK && mediaType == sse.MediaType && !toHEAD
}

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

// Header returns the value of a lower-case name.
func (r *Response) Header(name string) string { return r.Headers([]string{name})[name] }
