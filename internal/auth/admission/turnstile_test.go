package admission

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodIsShedAndDelaysOthersByOneTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := NewTurnstile[string](1)
		_ = gate.Enter("first")
		var passed []string
		queue := func(sender string, n int) {
			for range n {
				go func() {
					if err := gate.Enter(sender); err != nil {
						t.Errorf("%s: %v", sender, err)
						return
					}
					passed = append(passed, sender)
					gate.Leave()
				}()
			}
			synctest.Wait()
		}
		queue("flood", 2*longLine) // a burst
		queue("other", 1)
		time.Sleep(longWait)
		if err := gate.Enter("flood"); !errors.Is(err, ErrOverloaded) {
			t.Errorf("the flood got %v", err)
		}
		queue("other", 1) // slow, but short

		gate.Leave()
		synctest.Wait()
		if want := []string{"flood", "other", "flood", "other", "flood"}; len(passed) != 2*longLine+2 || !slices.Equal(passed[:5], want) {
			t.Errorf("%d passed, first %v", len(passed), passed[:5])
		}
		if gate.free != 1 || len(gate.lines)+len(gate.order) > 0 {
			t.Errorf("left behind: %d free, %d lines", gate.free, len(gate.lines))
		}
	})
}
