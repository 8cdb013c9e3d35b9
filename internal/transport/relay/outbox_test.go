package relay_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/emmansun/gmsm/sm2"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/test/testkit"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// A hasty receiver leaves the moment that it has the last frame.
type hasty struct{ leave context.CancelCauseFunc }

func (hasty) Flush() error { return nil }

func (h hasty) Send(data []byte) (bool, error) {
	if bytes.Contains(data, []byte("bank.stream-completed")) {
		h.leave(errors.New("left"))
	}
	return true, nil
}

func TestLeavingWithEverythingIsNoAbort(t *testing.T) {
	signer := testkit.Must(hsmpool.Software(testkit.Must(sm2.GenerateKey(rand.Reader))))
	sealer := relay.Sealer{Batcher: testkit.Must(hsmpool.NewBatcher(hsmpool.Options{}, hsmpool.ScheduledSigner{Signer: signer}))}
	defer sealer.Batcher.Close()
	for range 50 {
		ctx, cancel := context.WithCancelCause(t.Context())
		stream := testkit.Must(sealer.Stream(envelope.Head{AppID: "a"}, nil))
		if end, err := stream.Relay(ctx, cancel, hasty{cancel}, relay.Ended(relay.Complete), time.Minute); end != relay.Complete {
			t.Fatal(end, err)
		}
	}
}
