package envelope

import (
	"errors"
	"slices"

	"github.com/qifeng-gateway/qifeng/envelope/internal/lanes"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
)

// A StreamWriter appends a stream's frames to buffers that the caller owns.
//
// It leaves each frame open, lacking its seal line. The next frame closes it as
// unsealed, unless the caller first calls Cut and takes on closing it with
// AppendSeal. So a burst of events needs one seal, and the stream can go on in
// a new buffer while that seal is outstanding.
type StreamWriter struct {
	chain chain
	key   *contentKey
	tasks taskOrder
	run   unsealedRun // counting the open frame as unsealed
	ended bool

	pending *backlog // the events that the chain has yet to take in, or nil
}

// A writer hashes its payloads once this many are pending, which fills the lanes and is still in cache.
const pendingEvents = 64

var errMisuse = errors.New("envelope: a frame after the end, or where Cut was due")

// StartStream appends the started frame. With a recipient, events may be encrypted.
func StartStream(dst []byte, head Head, recipient *PublicKey) (*StreamWriter, []byte, error) {
	head.Status = 200
	record, key, err := head.issue(recipient)
	if err != nil {
		return nil, dst, err
	}
	w := &StreamWriter{chain: startChain(record), key: key, tasks: taskOrder{lastSeq: head.ResumeAfter}}
	dst = w.openFrame(dst, frameStarted, record)
	w.run.add(len(record) + len("\n"+noSeal))
	return w, dst, nil
}

// AppendEvent appends an event frame. After an error nothing has been
// appended, and the stream can still be ended.
func (w *StreamWriter) AppendEvent(dst []byte, e *Event) ([]byte, error) {
	if w.ended {
		return dst, errMisuse
	}
	if w.pending == nil {
		w.pending = backlogs.Get().(*backlog)
	}
	b := w.pending
	l := link(b.records.grown(e.appendMeta(beginLink(b.records), w.chain.events+1)))
	meta := l.meta()
	if err := w.admit(e, meta); err != nil {
		b.records = b.records[:len(b.records)-len(l)]
		return dst, err
	}
	b.addLink(l, &w.chain)
	dst = w.openFrame(dst, frameEvent, meta)
	payload, lineBytes := e.Data, len(e.Data)
	if e.Encrypted {
		payload = b.data.grown(w.key.encrypt(slices.Grow(b.data, len(payload)+tagSize), payload, w.chain.events, w.chain.c0, meta))
		lineBytes = strictBase64.EncodedLen(len(payload))
		dst = append(appendBase64(append(dst, "data: "...), payload), '\n')
	} else {
		dst = sse.AppendData(dst, payload)
		payload = b.data.keep(payload) // the caller may reuse the data before it is hashed
	}
	w.run.add(len(meta) + lineBytes + len("\n\n"+noSeal))
	if b.addPayload(l, payload); len(b.payloads) == pendingEvents {
		lanes.Sum(b.payloads)
		b.dropPayloads()
	}
	return dst, nil
}

// admit checks that a frame can carry the event.
func (w *StreamWriter) admit(e *Event, meta []byte) error {
	if err := e.checkMeta(); err != nil {
		return err
	}
	switch {
	case w.MustCut():
		return errMisuse
	case !isEventData(e.Data):
		return fail(ErrMalformed, "an event's data has a CR or is not UTF-8")
	case e.Encrypted && w.key == nil:
		return fail(ErrMalformed, "an encrypted event in a stream without a recipient")
	case len(meta) > maxRecord:
		return fail(ErrTooLarge, "an event's type and id do not fit a 2,048-byte record")
	case len(e.Data) > MaxPayload, e.Encrypted && len(e.Data)+tagSize > MaxPayload:
		return fail(ErrTooLarge, "a payload is over 16 MiB")
	}
	return w.tasks.admit(e)
}

// AppendEnd appends the completed frame, after which Cut is due.
func (w *StreamWriter) AppendEnd(dst []byte, reason Reason) ([]byte, error) {
	if w.ended || w.MustCut() {
		return dst, errMisuse
	}
	if !slices.Contains(reasons, reason) {
		return dst, fail(ErrMalformed, "unknown reason %q", reason)
	}
	catchUp(w)
	summary := w.chain.summary(reason)
	w.chain.addSummary(summary)
	w.ended = true
	return w.openFrame(dst, frameCompleted, summary), nil
}

func (w *StreamWriter) openFrame(dst []byte, frameType string, record []byte) []byte {
	if w.run.frames > 0 {
		dst = append(dst, "data: "+noSeal+"\n\n"...)
	}
	dst = append(append(dst, "event: "...), frameType...)
	return append(append(append(dst, "\ndata: "...), record...), '\n')
}

// MustCut reports whether the open frame needs a seal before another may follow.
func (w *StreamWriter) MustCut() bool { return w.run.tooLong() }

// Cut returns the chain hash whose seal must close the open frame. Call it
// before waiting for more input, whenever MustCut says so, and at the end.
func (w *StreamWriter) Cut() Digest {
	var hash [1]Digest
	CutAll([]*StreamWriter{w}, hash[:])
	return hash[0]
}

// CutAll sets hashes[i] to writers[i].Cut(). It hashes the streams side by
// side, which is several times faster. No writer may be given twice.
func CutAll(writers []*StreamWriter, hashes []Digest) {
	catchUp(writers...)
	for i, w := range writers {
		w.run, hashes[i] = unsealedRun{}, w.chain.last
	}
}

// catchUp adds the pending events to their chains.
func catchUp(writers ...*StreamWriter) {
	s := sweeps.Get().(*sweep)
	for _, w := range writers {
		if w.pending != nil {
			s.add(w.pending)
		}
	}
	s.finish()
	for _, w := range writers {
		if w.pending != nil {
			w.pending.giveBack()
			w.pending = nil
		}
	}
}

// AppendSeal closes the frame that was open at Cut.
func AppendSeal(dst, record []byte) []byte {
	return append(sse.AppendData(dst, record), '\n')
}
