package hsmpool

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// A schedule is the signers of a Batcher, and the batches that may be using them.
type schedule struct {
	signers []ScheduledSigner // newest first
	batches sync.WaitGroup
}

func newSchedule(signers []ScheduledSigner) *schedule {
	newestFirst := func(x, y ScheduledSigner) int { return y.NotBefore.Compare(x.NotBefore) }
	return &schedule{signers: slices.SortedStableFunc(slices.Values(signers), newestFirst)}
}

func (s *schedule) signer(now time.Time) (Signer, error) {
	for _, scheduled := range s.signers {
		if scheduled.Covers(now) {
			return scheduled.Signer, nil
		}
	}
	return nil, fmt.Errorf("%w: no signing key is valid now", ErrUnavailable)
}
