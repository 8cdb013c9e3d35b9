package upstream

import (
	"errors"
	"io"
	"sync/atomic"
	"time"
)

// A wireBody is the Body on an HTTP/1.1 connection.
type wireBody struct {
	intake  intake
	framing framedBody
	decoding

	pool    *pool
	disarm  func() bool   // stops the cancellation, and reports if it was in time
	keepFor time.Duration // how long the connection may then be idle
	done    atomic.Bool   // the connection is no longer ours
}

func (b *wireBody) Read(p []byte) (int, error) {
	n, err := b.decoding.Read(p)
	if errors.Is(err, io.EOF) && b.framing.err != nil { // a decoder may take a cut for its end
		err = b.framing.err
	}
	return n, err
}

func (b *wireBody) SetDeadline(t time.Time) {
	if _ = b.intake.conn.SetDeadline(t); !t.IsZero() {
		b.intake.waker = nil
	}
}

func (b *wireBody) Cut() {
	if b.done.CompareAndSwap(false, true) {
		b.intake.conn.discard()
	}
}

// Close gives the connection back only if the body was read to its end.
func (b *wireBody) Close() {
	if b.done.Swap(true) { // the connection may be another call's by now
		b.disarm()
	} else if b.disarm() && b.keepFor > 0 && b.framing.drained() && b.intake.err == nil {
		b.pool.put(b.intake.conn, b.keepFor)
	} else {
		b.intake.conn.discard()
	}
}
