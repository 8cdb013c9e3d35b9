package envelope

import (
	"encoding/hex"
	"strconv"
	"strings"
)

// A Cursor names one point in a task's history for ever.
type Cursor struct {
	Epoch [8]byte
	Seq   uint64 // from 1; 0 in the zero Cursor, which names nothing
}

// ParseCursor reads the form that a Last-Event-ID header carries.
func ParseCursor(text string) (Cursor, error) {
	var c Cursor
	epoch, seq, _ := strings.Cut(text, "-")
	n, err := strconv.ParseUint(seq, 10, 53)
	if err != nil || n == 0 || !isDecimal(seq) || !decodeHex(c.Epoch[:], []byte(epoch)) {
		return Cursor{}, fail(ErrMalformed, "a cursor is 16 hex digits, a hyphen and a sequence number")
	}
	c.Seq = n
	return c, nil
}

func (c Cursor) String() string { return string(c.append(nil)) }

func (c Cursor) append(dst []byte) []byte {
	return strconv.AppendUint(append(hex.AppendEncode(dst, c.Epoch[:]), '-'), c.Seq, 10)
}

// taskOrder holds a stream's task events to one task, without gap or repeat.
// Its zero fields are learnt from the first such event.
type taskOrder struct {
	taskID  string
	lastSeq uint64
}

func (o *taskOrder) admit(e *Event) error {
	if e.Cursor.Seq == 0 {
		return nil
	}
	if o.taskID == "" {
		o.taskID = string(e.TaskID)
	}
	if o.taskID != string(e.TaskID) {
		return fail(ErrTaskOrder, "an event of task %q in the stream of task %q", e.TaskID, o.taskID)
	}
	if o.lastSeq != 0 && e.Cursor.Seq != o.lastSeq+1 {
		return fail(ErrTaskOrder, "task event %d follows %d", e.Cursor.Seq, o.lastSeq)
	}
	o.lastSeq = e.Cursor.Seq
	return nil
}
