// Package relay turns answers into sealed answers.
//
//	source → encrypt → chain → seal → write
//
// An open stream has no goroutine. A loop steps the streams that have something to do, and hashes and seals their frames together.
package relay

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
	"github.com/qifeng-gateway/qifeng/internal/retry"
)

// A Sealer gets seals for answers that are under way.
type Sealer struct {
	Batcher *hsmpool.Batcher
	// Patience is how long an answer may wait for room in the batcher's queue,
	// or for the signer to come back.
	Patience time.Duration

	loop loop

	// Events counts those of all streams, a run at a time.
	Events atomic.Uint64
}

// Watch has the open streams aborted, silent ones too, once the signer has been
// unavailable for longer than Patience. It runs until ctx ends.
func (s *Sealer) Watch(ctx context.Context, abortStreams func(cause error)) {
	lastReady := time.Now()
	for ticks := time.Tick(100 * time.Millisecond); retry.Await(ctx, ticks); {
		if err := s.Batcher.Ready(); !errors.Is(err, hsmpool.ErrUnavailable) {
			lastReady = time.Now()
		} else if time.Since(lastReady) > s.Patience {
			abortStreams(err)
		}
	}
}

// submit backs off rather than fails: the upstream has already done the work.
func (s *Sealer) submit(ctx context.Context, chainHash envelope.Digest, done func([]byte, error)) error {
	var waited time.Duration
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := s.Batcher.Submit(chainHash, done)
		if !errors.Is(err, hsmpool.ErrOverloaded) || waited >= s.Patience || ctx.Err() != nil {
			return err
		}
		time.Sleep(pause)
		waited += pause
	}
}

// Whole seals a whole response, encrypted if there is a recipient, and returns its chain hash too.
func (s *Sealer) Whole(ctx context.Context, head envelope.Head, body []byte, recipient *envelope.PublicKey) (*envelope.Response, envelope.Digest, error) {
	response, chainHash, err := envelope.NewResponse(head, body, recipient)
	if err != nil {
		return nil, chainHash, err
	}
	sealed := make(chan error, 1)
	err = s.submit(ctx, chainHash, func(seal []byte, err error) {
		response.SetSeal(seal)
		sealed <- err
	})
	if err == nil {
		err = <-sealed
	}
	if err != nil {
		return nil, chainHash, err
	}
	return response, chainHash, nil
}
