package status

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"testing"
	"testing/synctest"
	"time"
)

func TestAHungCheckFailsAndShowsAsLag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := make(chan error, 1)
		m := New(func() State { return State{} }, Check{Store, time.Second, func(context.Context) error { return <-answers }})
		if m.Health()[1].Error == "" {
			t.Error("ready before any try")
		}
		answers <- nil
		go m.Run(t.Context(), slog.New(slog.DiscardHandler))
		if time.Sleep(3 * time.Second); m.Health()[1].Error != "" || m.ledgerLag() != 2*time.Second {
			t.Errorf("while slow: %v, lag %s", m.Health(), m.ledgerLag())
		}
		if time.Sleep(patience); m.Health()[1].Error != errSlow.Error() {
			t.Errorf("while hung: %v", m.Health())
		}
		close(answers)
		if synctest.Wait(); m.Health()[1].Error != "" {
			t.Errorf("afterwards: %v", m.Health())
		}
	})
}

func TestHistoryHasTheRatesAndQuantilesOfEachInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New(func() State { return State{Stopping: true} })
		m.Answered("app", "/a", 200, "", time.Minute)
		go m.Run(t.Context(), slog.New(slog.DiscardHandler))
		synctest.Wait()
		for range 50 {
			m.Answered("app", "/a", 200, "", 7*time.Millisecond)
			m.Answered("app", "/b", 403, "denied", 70*time.Millisecond)
		}
		time.Sleep(2*sampleInterval + time.Millisecond)
		busy, quiet := m.Status().History[0], m.Status().History[1]
		if busy.Calls != 50 || busy.Refusals != 25 || math.Abs(*busy.CallP50-.01) > 1e-9 || math.Abs(*busy.CallP99-.099) > 1e-9 || quiet.Calls != 0 || quiet.CallP50 != nil {
			t.Errorf("got %+v and %+v", busy, quiet)
		}
		if time.Sleep(6 * time.Minute); len(m.Status().History) != maxSamples || m.Health()[0].Error == "" {
			t.Errorf("%d samples, and %v", len(m.Status().History), m.Health())
		}
	})
}

func TestAlertsAreFoldedAndBounded(t *testing.T) {
	m := New(nil)
	log := m.Listen(slog.New(slog.NewTextHandler(io.Discard, nil)))
	for i := range 2 * maxAlerts {
		log.Error("changed", "tool", i)
		log.With("request", i, "app", "a").Error("refused", "alert", true, "error", "the cause")
		log.Warn("slow")
	}
	got := m.alerts.list()
	got[0].Time = time.Time{}
	if want := (Alert{Message: "refused", About: map[string]string{"app": "a"}, Request: "99", Security: true, Count: 100}); len(got) != maxAlerts || fmt.Sprint(got[0]) != fmt.Sprint(want) {
		t.Errorf("%d alerts, and the first is %+v", len(got), got[0])
	}
}

func TestCountingAllocatesNothing(t *testing.T) {
	m := New(nil)
	if n := testing.AllocsPerRun(100, func() {
		m.Answered("app", "/a", 200, "", time.Millisecond)
		m.StreamBegan("a")
		m.Signed(3, time.Millisecond, nil)
		m.StreamEnded("a", Left)
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}
