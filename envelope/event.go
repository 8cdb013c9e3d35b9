package envelope

import (
	"strconv"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
)

// An Event is an upstream's event and what its meta record says about it.
type Event struct {
	sse.Event
	// Encrypted says that the payload travels as ciphertext.
	Encrypted bool
	// Withheld says that policy kept the event from this caller. It has no data.
	Withheld bool

	// TaskID and Cursor are set on an event from a task's ledger, and on no other.
	TaskID []byte
	Cursor Cursor
	// Resync marks a snapshot of the task that follows a possible gap.
	Resync bool

	// Opaque is set by a verifier on evidence whose data it cannot show,
	// because it is redacted or there is no key.
	Opaque bool
}

// AppendNative appends the event as an agent should get it, which for a
// withheld or opaque event is nothing.
func (e *Event) AppendNative(dst []byte) []byte {
	if e.Withheld || e.Opaque {
		return dst
	}
	if e.Cursor.Seq == 0 {
		return e.Append(dst)
	}
	native := sse.Event{Type: e.Type, ID: e.Cursor.append(make([]byte, 0, 40)), Data: e.Data}
	return native.Append(dst)
}

const (
	modePlaintext  = "plaintext"
	modeCiphertext = "ciphertext"
)

// checkMeta applies the rules that writers and verifiers share.
func (e *Event) checkMeta() error {
	fromTask := len(e.TaskID) > 0
	switch {
	case !printable(e.Type) || !printable(e.ID) || !printable(e.TaskID):
		return fail(ErrMalformed, "an event's type, id or task has a character outside 0x20-0x7E")
	case string(e.Type) == "message":
		return fail(ErrMalformed, "the default event type is spelt out")
	case fromTask != (e.Cursor.Seq != 0) || e.Cursor.Seq > maxNumber || e.Resync && !fromTask:
		return fail(ErrMalformed, "an event has only some of the task members")
	case fromTask && len(e.ID) > 0:
		return fail(ErrMalformed, "a task event has an id of its own")
	case e.Withheld && (e.Encrypted || len(e.Data) > 0):
		return fail(ErrMalformed, "a withheld event is not empty plaintext")
	}
	return nil
}

func (e *Event) appendMeta(dst []byte, seq uint64) []byte {
	w := beginRecord(dst)
	if len(e.Type) > 0 {
		w = w.text("event", e.Type)
	}
	if len(e.ID) > 0 {
		w = w.text("id", e.ID)
	}
	if len(w) > len(dst)+len("{") {
		w = append(w, ',')
	}
	w = strconv.AppendUint(append(w, e.modeMembers()...), seq, 10)
	if e.Cursor.Seq != 0 {
		w = w.hex("task_epoch", e.Cursor.Epoch[:]).number("task_event_seq", e.Cursor.Seq).text("task_id", e.TaskID)
	}
	if e.Withheld {
		w = w.flag("withheld")
	}
	return w.end()
}

// modeMembers runs from payload_mode to the name of stream_chunk_seq, in one piece for the usual event.
func (e *Event) modeMembers() string {
	const mode, resync, seq = `"payload_mode":"`, `","resync":true`, `,"stream_chunk_seq":`
	switch {
	case e.Resync && e.Encrypted:
		return mode + modeCiphertext + resync + seq
	case e.Resync:
		return mode + modePlaintext + resync + seq
	case e.Encrypted:
		return mode + modeCiphertext + `"` + seq
	}
	return mode + modePlaintext + `"` + seq
}

// parseMeta fills e with slices of record.
func (e *Event) parseMeta(record []byte) (seq uint64, err error) {
	for _, e.Encrypted = range [...]bool{false, true} { // the usual event has no other member
		if r := readRecord("meta", record); r.skip(e.modeMembers()) {
			if seq = r.number(0, maxNumber); string(r.rest) == "}" {
				return seq, nil
			}
		}
	}
	r := readRecord("meta", record)
	if r.has("event") {
		e.Type = r.nonEmptyText()
	}
	if r.has("id") {
		e.ID = r.nonEmptyText()
	}
	mode := r.member("payload_mode").text()
	e.Encrypted = string(mode) == modeCiphertext
	r.require(e.Encrypted || string(mode) == modePlaintext, "has an unknown payload_mode")
	e.Resync = r.flag("resync")
	seq = r.member("stream_chunk_seq").number(0, maxNumber)
	if r.has("task_epoch") {
		r.hex(e.Cursor.Epoch[:])
		e.Cursor.Seq = r.member("task_event_seq").number(1, maxNumber)
		e.TaskID = r.member("task_id").nonEmptyText()
	}
	e.Withheld = r.flag("withheld")
	if err := r.finish(); err != nil {
		return 0, err
	}
	return seq, e.checkMeta()
}
