package authzen

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestBreakerStates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := breaker{limit: 2, pause: time.Second}
		expect := func(want string) {
			t.Helper()
			got := "closed"
			if probe, err := b.admit(); err != nil {
				got = "open"
			} else if probe {
				got = "probe"
			}
			if got != want {
				t.Fatalf("got %s, want %s", got, want)
			}
		}
		for _, result := range []outcome{failed, succeeded, failed, inconclusive, failed} {
			expect("closed")
			b.record(false, result)
		}
		b.record(false, succeeded) // a straggler
		time.Sleep(time.Second - 1)
		expect("open")

		time.Sleep(time.Nanosecond)
		expect("probe")
		expect("open")
		b.record(true, failed)
		expect("open")

		time.Sleep(time.Second)
		expect("probe")
		b.record(true, inconclusive)
		expect("probe")
		b.record(true, succeeded)
		expect("closed")
	})
}
