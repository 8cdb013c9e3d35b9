package upstream

import (
	"errors"
	"syscall"

	"github.com/qifeng-gateway/qifeng/internal/transport/sock"
)

// An intake reads a connection. While that is polled, it gives all that has arrived
// in one read and fails the next with syscall.EAGAIN, so that other streams get their turn.
type intake struct {
	conn  *conn
	waker sock.Waker // nil unless it is polled
	gave  bool       // in the last read
	more  bool       // than that had room for, perhaps within TLS
	err   error
}

func (in *intake) Read(p []byte) (n int, err error) {
	switch {
	case in.err != nil:
		return 0, in.err
	case in.waker == nil:
		return in.conn.Read(p)
	case in.gave:
		if in.gave = false; in.more || in.conn.socket.Readable() {
			in.waker.Wake()
		}
		return 0, syscall.EAGAIN
	}
	for got := 0; n < len(p) && err == nil; n += got { // TLS gives a record at a time
		got, err = in.conn.Read(p[n:])
	}
	if in.more = !errors.Is(err, syscall.EAGAIN); in.more {
		in.err = err
	}
	if in.gave = n > 0; in.gave {
		return n, nil
	}
	return 0, err
}

// Poll cannot serve a compressed body, since a decoder takes any error as final.
func (b *wireBody) Poll(w sock.Waker) bool {
	if b.compressed || b.intake.conn.socket == nil || !b.intake.conn.socket.Poll(w) {
		return false
	}
	b.intake.waker = w
	return true
}

// Poll implements Body. The header is dropped, since a stream is past it.
func (r *Response) Poll(w sock.Waker) bool {
	r.header = nil
	return r.Body.Poll(w)
}

// Gather is for a stream that is read by a goroutine of its own. Its reads still wait, but until
// a deadline is set they are woken together with those of other streams, which costs far less.
func (r *Response) Gather() {
	if woken := sock.NewBell(); r.Body.Poll(woken) {
		r.Body = gathered{r.Body, woken}
	}
}

type gathered struct {
	Body
	woken sock.Bell
}

func (g gathered) Read(p []byte) (int, error) {
	for {
		if n, err := g.Body.Read(p); !errors.Is(err, syscall.EAGAIN) {
			return n, err
		}
		<-g.woken
	}
}
