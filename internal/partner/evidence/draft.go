package evidence

import (
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/bulk"
)

// A draft has the buffers in which one entry is made. Exchanges share them, so that an event leaves little garbage.
type draft struct {
	parts     []byte // what the boxes' keys are hashed from, the boxes, and the frames
	keyInputs [][]byte
	locked    []lockedPayload
	line      []byte
}

var drafts = sync.Pool{New: func() any { return new(draft) }}

// giveBack drops a draft that only an earlier, far larger entry needed. A busy pool would keep it for ever.
func (d *draft) giveBack() {
	if cap(d.parts)+cap(d.line) <= max(1<<20, 16*len(d.line)) {
		*d = draft{d.parts[:0], emptied(d.keyInputs), emptied(d.locked), d.line[:0]}
		drafts.Put(d)
	}
}

func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

// encodeFrames gives what encode would for an entry with Frames and the draft's boxes, in a fraction of the time.
func (d *draft) encodeFrames(request string, run []envelope.Link, redact bool) (err error) {
	start := len(d.parts)
	for i := range run {
		d.parts = run[i].AppendFrame(d.parts, redact)
	}
	line := strconv.AppendInt(append(d.line, `{"evidence":`...), version, 10)
	line = append(append(append(line, `,"request":"`...), request...), `","frames":`...)
	if line, err = jsontext.AppendQuote(line, d.parts[start:]); err != nil {
		return err
	}
	before := `,"locked":[{`
	for _, l := range d.locked {
		if line, before = append(line, before...), `,{`; l.Frame > 0 {
			line = append(strconv.AppendInt(append(line, `"frame":`...), int64(l.Frame), 10), ',')
		}
		line = append(bulk.AppendBase64(append(line, `"box":"`...), l.Box), `"}`...)
	}
	if len(d.locked) > 0 {
		line = append(line, ']')
	}
	d.line = append(line, '}')
	return nil
}
