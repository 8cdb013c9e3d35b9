package tasks

import (
	"testing"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// A driver is a whole stream, with its session and its connection.
func TestAQuietTaskKeepsNoReaderThatHasLeft(t *testing.T) {
	m, task := new(Manager), tasklog.Task{Route: "/a2a/", ID: "t"}
	f := m.feeds.join(task)
	f.recorder, f.log.State = new(recorder), ledger.Recording
	wait := func() (*reader, relay.Waiter) {
		r, w := m.reader(t.Context(), task, envelope.Cursor{}), relay.NewWaiter()
		if event, end := r.Next(w); event != nil || end != nil {
			t.Fatal(event, end)
		}
		return r, w
	}
	_, stays := wait()
	for range 3 {
		r, _ := wait()
		r.Close()
	}
	if len(f.waiting) != 1 {
		t.Errorf("%d drivers wait, for one reader", len(f.waiting))
	}
	if f.withdraw(f.recorder, nil); len(stays.Bell) == 0 {
		t.Error("the reader that stayed was not woken")
	}
}
