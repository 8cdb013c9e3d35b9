package poll

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// A subject has a version, which a look reads as it begins and shows when it ends.
type subject struct {
	*Poller
	version, shown, looks, reports atomic.Int64
	down                           atomic.Bool
}

func watch(t *testing.T, takes time.Duration, test func(*testing.T, *subject)) {
	synctest.Test(t, func(t *testing.T) {
		s := &subject{Poller: New(time.Hour)}
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		running.Go(func() {
			s.Run(ctx, func(context.Context) error {
				read, down := s.version.Load(), s.down.Load()
				s.looks.Add(1)
				if time.Sleep(takes); down {
					return errors.New("down")
				}
				s.shown.Store(read)
				return nil
			}, func(error) { s.reports.Add(1) })
		})
		if err := s.Await(ctx); err != nil {
			t.Fatal(err)
		}
		test(t, s)
	})
}

func TestALookThatBeganBeforeTheSuspicionIsNotBelieved(t *testing.T) {
	watch(t, time.Second, func(t *testing.T, s *subject) {
		s.Suspect()
		time.Sleep(time.Second / 2)
		s.version.Store(1)
		s.Suspect()
		if err := s.Await(t.Context()); err != nil || s.shown.Load() != 1 {
			t.Errorf("version %d is shown, %v", s.shown.Load(), err)
		}
	})
}

func TestLooksAreBoundedWhateverAsksForThem(t *testing.T) {
	for name, c := range map[string]struct {
		takes time.Duration
		cause func(*subject)
		most  int64
	}{
		"suspicion":      {0, (*subject).Suspect, 600},
		"lists":          {0, func(s *subject) { s.Ask() }, 600},
		"slow lists":     {5 * time.Second, func(s *subject) { s.Ask() }, 3},
		"slow and weak":  {5 * time.Second, func(s *subject) { s.Failed(false) }, 3},
		"calls, if down": {0, func(s *subject) { s.down.Store(true); s.Suspect(); _ = s.Await(context.Background()) }, 600},
	} {
		watch(t, c.takes, func(t *testing.T, s *subject) {
			for began := time.Now(); time.Since(began) < time.Minute; time.Sleep(10 * time.Millisecond) {
				c.cause(s)
			}
			if looks := s.looks.Load() - 1; looks > c.most || looks < c.most*2/3 || s.reports.Load() > 1 {
				t.Errorf("%s: %d looks and %d reports in a minute", name, looks, s.reports.Load())
			}
		})
	}
}

func TestConstantSuspicionStarvesNoCall(t *testing.T) {
	watch(t, time.Second, func(t *testing.T, s *subject) {
		var noise sync.WaitGroup
		defer noise.Wait()
		noise.Go(func() {
			for range 1000 {
				s.Suspect()
				time.Sleep(50 * time.Millisecond)
			}
		})
		time.Sleep(5 * time.Second)
		if err := s.Await(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func TestAFailedLookIsMadeAgainForTheNextCall(t *testing.T) {
	watch(t, 0, func(t *testing.T, s *subject) {
		s.down.Store(true)
		s.Failed(false)
		if time.Sleep(time.Minute); s.Await(t.Context()) == nil {
			t.Error("a server that is down was believed")
		}
		s.down.Store(false)
		s.version.Store(1)
		if began := time.Now(); s.Await(t.Context()) != nil || s.shown.Load() != 1 || time.Since(began) > minPause {
			t.Errorf("version %d is shown after %v", s.shown.Load(), time.Since(began))
		}
	})
}

func TestOnlyGoodCauseHasCallsWaitForASlowLook(t *testing.T) {
	watch(t, time.Minute, func(t *testing.T, s *subject) {
		began := time.Now()
		s.Failed(false)
		if Refresh(t.Context(), s.Poller); s.Await(t.Context()) != nil || time.Since(began) > 0 {
			t.Errorf("waited %v", time.Since(began))
		}
		if s.Failed(true); !errors.Is(s.Await(t.Context()), errSlow) {
			t.Error("a server that was gone was believed")
		}
	})
}

func TestACallOutlastsThePollerThatItWaitsFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, finished := New(time.Hour), 0
		running, stop := context.WithTimeout(t.Context(), time.Second/2)
		defer stop()
		go p.Run(running, func(ctx context.Context) error {
			select {
			case <-time.After(time.Second):
				finished++
			case <-ctx.Done():
			}
			return ctx.Err()
		}, func(err error) { t.Error(err) })
		for want := 1; want <= 2; want++ {
			if err := p.Await(t.Context()); err != nil || finished != want {
				t.Errorf("got %v after %d looks", err, finished)
			}
			p.Suspect()
		}
	})
}
