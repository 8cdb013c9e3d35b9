package envelope

import (
	"errors"
	"slices"

	"github.com/qifeng-gateway/qifeng/envelope/bulk"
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
	chain   chain
	key     *contentKey
	tasks   taskOrder
	run     unsealedRun // counting the open frame as unsealed
	ended   bool
	inPlace bool

	pending *backlog // the events that the chain has yet to take in, or nil
}

var errMisuse = errors.New("envelope: a frame after the end, or where Cut was due")

// StartStream appends the started frame. With a recipient, events may be encrypted.
func StartStream(dst []byte, head Head, recipient *PublicKey) (*StreamWriter, []byte, error) {
	head.Status = 200
	record, key, err := head.issue(recipient)
	if err != nil {
		return nil, dst, err
	}
	w := &StreamWriter{chain: startChain(record), key: key, tasks: taskOrder{lastSeq: head.ResumeAfter}}
	dst = w.openFrame(dst, beforeFrame+frameStarted+beforeRecord, record)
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
		w.pending = borrowBacklog()
	}
	b := w.pending
	records := e.appendMeta(append(b.records, blankLink...), w.chain.events+1)
	if err := w.admit(e, records[len(b.records)+linkMeta:]); err != nil {
		return dst, err
	}
	l := link(b.records.grown(records))
	b.addLink(l, &w.chain)
	dst = w.openFrame(dst, beforeFrame+frameEvent+beforeRecord, l.meta())
	lineBytes := len(e.Data)
	if e.Encrypted {
		ciphertext := b.data.grown(w.key.encrypt(b.data, e.Data, w.chain.events, w.chain.c0, l.meta()))
		lineBytes = strictBase64.EncodedLen(len(ciphertext))
		dst = append(bulk.AppendBase64(append(dst, "data: "...), ciphertext), '\n')
		b.addPayload(ciphertext, l.payload())
	} else {
		start := len(dst) + len("data: ")
		dst = sse.AppendData(dst, e.Data)
		w.addPlaintext(e.Data, dst[start:len(dst)-1], l.payload())
	}
	w.run.add(len(l.meta()) + lineBytes + len("\n\n"+noSeal))
	if len(b.payloads) == pendingPayloads {
		b.sumPayloads()
		b.data = b.data[:0]
	}
	return dst, nil
}

// HashInPlace promises that the caller changes nothing that has been appended
// until the next cut. That saves the writer a copy of each large payload.
func (w *StreamWriter) HashInPlace() { w.inPlace = true }

// A payload under this size is copied sooner than its end is padded apart from it.
const leastInPlace = 1 << 10

// addPlaintext takes the data, which the caller may reuse at once, and what it has become in the frame.
func (w *StreamWriter) addPlaintext(data, framed []byte, digest *[32]byte) {
	switch b := w.pending; {
	case w.inPlace && len(data) >= leastInPlace && len(framed) == len(data): // it is one line
		b.payloads = append(b.payloads, lanes.Message{Data: framed, Digest: digest})
	case len(data) > maxRunBytes: // too large to hold a copy of
		*digest = sum(data)
	default:
		b.addPayload(b.data.keep(data), digest)
	}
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
	return w.openFrame(dst, beforeFrame+frameCompleted+beforeRecord, summary), nil
}

// What stands around a frame's type, starting with the line that closes an unsealed frame.
const (
	unsealedEnd  = "data: " + noSeal + "\n\n"
	beforeFrame  = unsealedEnd + "event: "
	beforeRecord = "\ndata: "
)

func (w *StreamWriter) openFrame(dst []byte, opening string, record []byte) []byte {
	if w.run.frames == 0 {
		opening = opening[len(unsealedEnd):]
	}
	return append(append(append(dst, opening...), record...), '\n')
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
	s := borrowSweep()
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
