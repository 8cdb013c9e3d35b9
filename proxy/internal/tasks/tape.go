package tasks

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
	"github.com/qifeng-gateway/qifeng/internal/state/tasklog"
	"github.com/qifeng-gateway/qifeng/internal/transport/relay"
)

// A tape is an MCP or plain stream, as its caller got it. The ledger keeps it as it does a task, under an
// ID of the gateway's own. It has one writer ever, since nobody else has the upstream's connection.
const tapePrefix = "qifeng-stream:"

// The types of a tape's entries. The first entry's has the format's version.
const (
	tapeLabel    = "label 1" // a Label in JSON
	tapeEvent    = "event"   // the lengths of its type and its id, as varints, and then those and its data
	tapeWithheld = "withheld"
	tapeEnd      = "end" // the stream's reason
)

// A TapeID is random, and is the epoch of the positions on its tape. Their sequence numbers are its entries'.
type TapeID = [8]byte

func tapeOf(route string, id TapeID) tasklog.Task {
	return tasklog.Task{Route: route, ID: tapePrefix + hex.EncodeToString(id[:])}
}

func isTape(task tasklog.Task) bool { return strings.HasPrefix(task.ID, tapePrefix) }

// A Label says what a tape is the answer to.
type Label struct {
	// Request is a digest of all that a retry must repeat.
	Request string            `json:"request"`
	Headers map[string]string `json:"headers"`
}

func (l Label) entry() sse.Event {
	data, _ := json.Marshal(l) // of strings
	return sse.Event{Type: []byte(tapeLabel), Data: data}
}

func entryOf(event *envelope.Event, end *relay.End) sse.Event {
	switch {
	case end != nil:
		return sse.Event{Type: []byte(tapeEnd), Data: []byte(end.Reason)}
	case event.Withheld:
		return sse.Event{Type: []byte(tapeWithheld)}
	}
	data := make([]byte, 0, 8+len(event.Type)+len(event.ID)+len(event.Data))
	data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(len(event.Type))), uint64(len(event.ID)))
	return sse.Event{Type: []byte(tapeEvent), Data: append(append(append(data, event.Type...), event.ID...), event.Data...)}
}

func eventOf(entry sse.Event) (_ sse.Event, isEvent bool) {
	typeSize, n := binary.Uvarint(entry.Data)
	idSize, m := binary.Uvarint(entry.Data[max(n, 0):])
	rest := entry.Data[max(n, 0)+max(m, 0):]
	if string(entry.Type) != tapeEvent || n <= 0 || m <= 0 || typeSize+idSize > uint64(len(rest)) {
		return sse.Event{}, false
	}
	return sse.Event{Type: rest[:typeSize], ID: rest[typeSize : typeSize+idSize], Data: rest[typeSize+idSize:]}, true
}

var errBadEntry = errors.New("a recorded stream has an entry of an unknown form")

// A player is the relay.Source of a tape.
type player struct {
	entries *reader
	event   envelope.Event
	ended   func(envelope.Reason) *relay.End
	leave   func()
}

func (p *player) Next(d relay.Driver) (*envelope.Event, *relay.End) {
	entry, end := p.entries.Next(d)
	if p.event = (envelope.Event{}); entry == nil {
		return nil, end
	}
	switch string(entry.Type) {
	case tapeWithheld:
		p.event.Withheld = true
		return &p.event, nil
	case tapeEnd:
		return nil, p.ended(envelope.Reason(entry.Data))
	}
	if event, isEvent := eventOf(entry.Event); isEvent {
		p.event.Event = event
		return &p.event, nil
	}
	return nil, &relay.End{Reason: envelope.ReasonUpstreamError, Cause: errBadEntry}
}

func (p *player) Close() {
	p.leave()
	p.entries.Close()
}

// endedWith is how a stream ends whose tape does.
func endedWith(reason envelope.Reason) *relay.End {
	if reason == envelope.ReasonComplete {
		return relay.Complete
	}
	return &relay.End{Reason: reason, Cause: fmt.Errorf("the recorded stream ended with %s", reason)}
}
