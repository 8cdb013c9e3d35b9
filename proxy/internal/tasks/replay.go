package tasks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/identity"
	"github.com/qifeng-gateway/qifeng/internal/retry"
	"github.com/qifeng-gateway/qifeng/internal/state/owners"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/state/vault"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
	"github.com/qifeng-gateway/qifeng/ledger"
)

// FaultNoTape is the one answer for a position that is unknown, or another caller's or request's.
var FaultNoTape = call.Faultf(http.StatusGone, "unknown_cursor", "no recorded stream of this request holds this position")

// Readers is what those who come back for a tape tell its recorder, which may be on another gateway.
type Readers struct {
	Version   int       `json:"version"`
	Until     time.Time `json:"until"`
	Cancelled bool      `json:"cancelled,omitempty"`
}

func readersOf(tape tasklog.Task) string { return "readers " + tape.Name() }

// A Tape is one that its caller has come back for.
type Tape struct {
	Label
	// Accounts are those that it may tell of.
	Accounts []string

	m     *Manager
	task  tasklog.Task
	after envelope.Cursor
	last  uint64 // the place of its latest event, or of its label
	live  bool
}

// FindTape returns a caller's tape of that request, if it holds the position.
func (m *Manager) FindTape(ctx context.Context, route string, position envelope.Cursor, caller identity.Principal, request string) (*Tape, *call.Fault) {
	t := &Tape{m: m, task: tapeOf(route, position.Epoch)}
	owner, err := m.Owners.Check(ctx, owners.Task(route, t.task.ID), caller)
	if errors.Is(err, owners.ErrNotOwner) {
		return nil, FaultNoTape
	} else if err != nil {
		return nil, call.LedgerFault(err)
	}
	log, first, err := m.Book.First(ctx, t.task)
	if err != nil {
		return nil, call.LedgerFault(err)
	}
	if t.last = log.Last.Seq; log.State == ledger.Finished { // whose last entry is its end
		t.last--
	}
	if string(first.Type) != tapeLabel || json.Unmarshal(first.Data, &t.Label) != nil || t.Request != request || position.Seq > t.last {
		return nil, FaultNoTape
	}
	t.Accounts, t.after, t.live = owner.Accounts, envelope.Cursor{Epoch: first.Cursor.Epoch, Seq: position.Seq}, log.State == ledger.Recording
	return t, nil
}

// Latest returns the data of the latest event that the tape had when it was found, if that follows the position.
func (t *Tape) Latest(ctx context.Context) ([]byte, error) {
	if t.last == t.after.Seq {
		return nil, nil
	}
	_, page, err := t.m.Book.Read(ctx, t.task, envelope.Cursor{Epoch: t.after.Epoch, Seq: t.last - 1})
	if len(page) == 0 {
		return nil, cmp.Or(err, ledger.ErrUnknownCursor)
	}
	event, _ := eventOf(page[0].Event)
	return event.Data, nil
}

// Play returns what follows the position. It keeps the stream going until it is closed.
func (t *Tape) Play(ctx context.Context) relay.Source {
	reading, leave := context.WithCancel(ctx)
	if t.live {
		go retry.Every(reading, linger/3, func() { _ = t.tell(reading, false) }) // the next time may do
	}
	return &player{entries: t.m.reader(ctx, t.task, t.after), ended: endedWith, leave: leave}
}

// Cancel ends the stream at its upstream, once its first reader has left.
func (t *Tape) Cancel(ctx context.Context) error { return t.tell(ctx, true) }

func (t *Tape) tell(ctx context.Context, cancelled bool) error {
	table, name, until := t.m.Readers, readersOf(t.task), time.Now().Add(linger)
	_, err := table.Update(ctx, name, func(old vault.Row[Readers]) (vault.Row[Readers], error) {
		return table.Seal(name, Readers{Version: 1, Until: until, Cancelled: cancelled || old.Value.Cancelled}, until), nil
	})
	return err
}
