// Package relaykit relays streams without their sockets.
package relaykit

import (
	"context"
	"crypto/rand"
	"io"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/internal/transport/sock"
)

// Sealer returns one with a software key, and that key.
func Sealer(t testing.TB, options hsmpool.Options) (*relay.Sealer, *envelope.PublicKey) {
	signer := testkit.Must(hsmpool.Software(testkit.Must(sm2.GenerateKey(rand.Reader))))
	batcher := testkit.Must(hsmpool.NewBatcher(options, hsmpool.ScheduledSigner{Signer: signer}))
	t.Cleanup(batcher.Close)
	return &relay.Sealer{Batcher: batcher, Patience: time.Minute}, signer.Key()
}

// Upstream returns the source of a stream that has all arrived.
func Upstream(ctx context.Context, stream io.Reader, last relay.Last) relay.Source {
	return relay.NewUpstream(ctx, body{stream}, 1<<20, last)
}

type body struct{ io.Reader }

func (b body) Events(limit int) *sse.Reader { return sse.NewReader(b, limit) }

func (body) SetDeadline(time.Time) {}
func (body) Poll(sock.Waker) bool  { return true }
func (body) Drain()                {}
func (body) Cut()                  {}
func (body) Close()                {}

// A Receiver takes whatever it is sent.
type Receiver func(data []byte)

// Discard drops it.
func Discard([]byte) {}

// Send implements relay.Receiver.
func (r Receiver) Send(data []byte) (taken bool, _ error) {
	r(data)
	return true, nil
}

// Flush implements relay.Receiver.
func (Receiver) Flush() error { return nil }

// Relay waits for the stream to be done.
func Relay(ctx context.Context, stream *relay.Stream, source relay.Source, to Receiver) (end *relay.End, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(ctx, stream.Wake)()
	done := make(chan struct{})
	stream.Relay(ctx, cancel, to, source, time.Minute, func(how *relay.End, aborted error) {
		end, err = how, aborted
		close(done)
	})
	<-done
	return end, err
}
