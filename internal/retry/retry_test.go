package retry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/qifeng-gateway/qifeng/internal/retry"
)

func TestBackoffDoublesUpToTheLastPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backoff := retry.Backoff{First: time.Second, Last: 5 * time.Second}
		for range 2 {
			for _, seconds := range []time.Duration{1, 2, 4, 5, 5} {
				began, most := time.Now(), seconds*time.Second
				if !backoff.Wait(t.Context()) || time.Since(began) < most/2 || time.Since(began) > most {
					t.Errorf("waited %s of %s", time.Since(began), most)
				}
			}
			backoff.Reset()
		}
	})
}

func TestWhenPersistStops(t *testing.T) {
	for name, c := range map[string]struct {
		third           error // the outcome from the third call on
		timeout, within time.Duration
	}{
		"success":             {nil, time.Hour, time.Second},
		"a verdict":           {fmt.Errorf("wrapped: %w", io.EOF), time.Hour, time.Second},
		"the end of ctx":      {io.ErrClosedPipe, 2 * time.Second, 2 * time.Second},
		"the end of patience": {io.ErrClosedPipe, time.Hour, 6 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), c.timeout)
			defer cancel()
			began, calls := time.Now(), 0
			err := retry.Persist(ctx, 5*time.Second, func() error {
				if calls++; calls < 3 {
					return io.ErrNoProgress
				}
				return c.third
			}, io.EOF)
			if took := time.Since(began); !errors.Is(err, c.third) || took > c.within || took < c.within-time.Second {
				t.Errorf("%s: got %v after %s", name, err, took)
			}
		})
	}
}
