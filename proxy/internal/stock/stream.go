package stock

import (
	"bytes"
	"cmp"
	"io"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// stream returns the inbound.Response.Stream of a native body. It calls end before done.
func (v *visit) stream(body io.ReadCloser, end func()) func(relay.Receiver, func(error)) {
	return func(client relay.Receiver, done func(error)) {
		go func() {
			err := v.relay(client, body)
			_ = body.Close()
			end()
			done(err)
		}()
	}
}

// relay returns nil only for a body that ended cleanly, so that a cut stream never looks complete.
func (v *visit) relay(client relay.Receiver, body io.Reader) error {
	batches, ended := make(chan []byte), make(chan error, 1)
	go func() {
		_, err := io.Copy(handOver{batches, v.ctx.Done()}, body) // which writes whole events
		ended <- err
	}()
	beat := time.NewTicker(v.KeepAlive)
	defer beat.Stop()
	for {
		batch := []byte(sse.KeepAlive)
		select {
		case err := <-ended:
			return cmp.Or(err, v.ctx.Err())
		case batch = <-batches:
		case <-beat.C:
			if !v.Allowed() {
				return errOver
			}
		}
		if err := v.send(client, batch); err != nil {
			return err
		}
	}
}

// send waits for a slow client only while the visit lasts.
func (v *visit) send(client relay.Receiver, batch []byte) error {
	if taken, err := client.Send(batch); taken || err != nil {
		return err
	}
	flushed := make(chan error, 1)
	go func() { flushed <- client.Flush() }()
	select {
	case err := <-flushed:
		return err
	case <-v.ctx.Done():
		return errOver
	}
}

type handOver struct {
	batches chan<- []byte
	over    <-chan struct{}
}

func (h handOver) Write(batch []byte) (int, error) {
	select {
	case h.batches <- bytes.Clone(batch):
		return len(batch), nil
	case <-h.over:
		return 0, errOver
	}
}
