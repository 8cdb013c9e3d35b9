package envelope

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/qifeng-gateway/qifeng/envelope/sse"
)

// maxFrame is the joined data of the largest frame: a base64 payload between two records.
const maxFrame = (MaxPayload+2)/3*4 + 2*(maxRecord+1)

// A StreamReader verifies a stream as it arrives. It releases nothing that a
// verified seal does not cover, and stops for good at the first failed check.
type StreamReader struct {
	verifier Verifier
	frames   *sse.Reader

	head       *Head
	headSealed bool
	key        *contentKey
	chain      chain
	tasks      taskOrder
	run        unsealedRun

	backlog  *backlog    // the events that wait for a seal or are being released, or nil
	released []heldEvent // the held events that are verified and not yet taken
	reason   Reason      // set by a verified completed frame
	err      error

	transcript transcript // if there is a Witness
}

type heldEvent struct {
	Event
	seq  uint64
	link link
}

// Stream verifies the stream that src delivers.
func (v *Verifier) Stream(src io.Reader) *StreamReader {
	return &StreamReader{verifier: *v, frames: sse.NewReader(src, maxFrame)}
}

// Head waits until a seal covers the head, and returns it.
func (s *StreamReader) Head() (*Head, error) {
	for !s.headSealed && s.err == nil {
		s.err = s.step()
	}
	if !s.headSealed {
		return nil, s.err
	}
	return s.head, nil
}

// Next returns the next verified event, which holds until the next call. The
// final error is io.EOF only for a complete stream. It is an *EndError if the
// bank gave another reason, and otherwise wraps a Class.
func (s *StreamReader) Next() (*Event, error) {
	for len(s.released) == 0 {
		if s.err != nil {
			return nil, s.err
		}
		s.err = s.step()
	}
	event := &s.released[0].Event
	s.released = s.released[1:]
	return event, nil
}

// Ready reports whether Next will return without reading.
func (s *StreamReader) Ready() bool {
	return len(s.released) > 0 || s.err != nil || s.reason != "" && !s.verifier.Evidence
}

func (s *StreamReader) step() error {
	if s.backlog != nil && s.run.frames == 0 { // a seal covered it all, and all has been taken
		s.backlog.giveBack()
		s.backlog, s.released = nil, nil
	}
	if s.reason != "" {
		return s.finish()
	}
	frame, err := s.frames.Next()
	switch {
	case errors.Is(err, sse.ErrTooLarge):
		return fail(ErrTooLarge, "%w", err)
	case errors.Is(err, sse.ErrInvalidUTF8):
		return fail(ErrMalformed, "%w", err)
	case errors.Is(err, io.EOF): // not wrapped, lest it pass for a clean end
		return fail(ErrTruncated, "the stream ends without a completed frame")
	case err != nil:
		return fail(ErrTruncated, "the stream is cut: %w", err)
	}
	if err = s.frame(frame); err != nil {
		s.catchUp(0)
		_ = s.showLinks(false) // the failed check is the error to report
	}
	return err
}

func (s *StreamReader) finish() error {
	if s.verifier.Evidence {
		if _, err := s.frames.Next(); !errors.Is(err, io.EOF) {
			return fail(ErrMalformed, "something follows the completed frame")
		}
	}
	if s.reason != ReasonComplete {
		return &EndError{s.reason}
	}
	return io.EOF
}

func (s *StreamReader) frame(frame sse.Event) (err error) {
	first := bytes.IndexByte(frame.Data, '\n')
	if first < 0 {
		return fail(ErrMalformed, "a frame has too few lines")
	}
	last := lastBreak(frame.Data, first)
	record, sealRecord := frame.Data[:first], frame.Data[last+1:]
	sealed, hasPayload, started := string(sealRecord) != noSeal, first < last, s.head != nil

	var payload []byte
	if hasPayload {
		payload = frame.Data[first+1 : last]
	}
	size := len(frame.Data)

	var reason Reason
	kind := frameType(frame.Type)
	switch {
	case kind == frameStarted && !started && !hasPayload:
		err = s.start(record)
	case kind == frameEvent && started && hasPayload:
		err = s.hold(record, payload, false)
	case kind == frameRedacted && started && hasPayload && s.verifier.Evidence:
		err = s.hold(record, payload, true)
		size -= len(payload) // a digest may be longer than what it replaced
	case kind == frameCompleted && started && !hasPayload && sealed:
		s.catchUp(0)
		reason, err = s.chain.checkSummary(record)
		s.chain.addSummary(record)
	default:
		err = fail(ErrMalformed, "a frame is of the wrong type or shape for its place")
	}
	if err != nil {
		return err
	}
	if s.verifier.Witness != nil {
		s.noteLink(kind, record, payload, sealRecord)
	}

	if !sealed {
		if s.run.add(size); s.run.tooLong() {
			return fail(ErrTooLarge, "over 4,096 frames or 1 MiB without a seal")
		}
		return nil
	}
	if err := s.checkSeal(sealRecord); err != nil {
		return err
	}
	s.run, s.reason = unsealedRun{}, reason
	return s.release()
}

// lastBreak looks forwards from the first for a frame with a seal, since only that search uses vectors.
func lastBreak(data []byte, first int) int {
	if end := "\n" + noSeal; bytes.HasSuffix(data, []byte(end)) {
		return len(data) - len(end)
	}
	for last := first; ; {
		next := bytes.IndexByte(data[last+1:], '\n')
		if next < 0 {
			return last
		}
		last += 1 + next
	}
}

// checkSeal hashes the seal's path along with the events that it claims to cover.
func (s *StreamReader) checkSeal(record []byte) error {
	claim, err := parseSeal(record, make([]byte, 0, maxPath))
	if err != nil {
		return err
	}
	b := s.borrow()
	claim.fits = b.addClimb(&claim)
	s.catchUp(claim.size)
	claim.root = b.root
	return s.verifier.checkClimbed(&claim, s.chain.last)
}

func (s *StreamReader) borrow() *backlog {
	if s.backlog == nil {
		s.backlog = borrowBacklog()
	}
	return s.backlog
}

func (s *StreamReader) start(record []byte) (err error) {
	v := &s.verifier
	if s.head, err = v.checkHead(record); err != nil {
		return err
	}
	if s.head.Status != 200 {
		return fail(ErrMalformed, "the head of a stream has status %d", s.head.Status)
	}
	if s.head.ResumeAfter != v.ResumeAfter && (!v.Evidence || v.ResumeAfter != 0) {
		return fail(ErrTaskOrder, "the stream resumes after event %d, not %d", s.head.ResumeAfter, v.ResumeAfter)
	}
	s.chain, s.tasks = startChain(record), taskOrder{v.TaskID, s.head.ResumeAfter}
	return nil
}

// hold checks an event frame, and keeps it for the chain and for release.
func (s *StreamReader) hold(meta, lines []byte, redacted bool) (err error) {
	b := s.borrow()
	b.held = append(b.held, heldEvent{})
	e := &b.held[len(b.held)-1] // after an error, no seal releases it
	e.link = b.records.keep(blankLink, meta)
	if e.seq, err = e.parseMeta(e.link.meta()); err != nil {
		return err
	}
	switch err := s.readPayload(e, lines, redacted); {
	case err != nil:
		return err
	case e.seq != s.chain.events+1:
		return fail(ErrBrokenChain, "event %d follows event %d", e.seq, s.chain.events)
	case e.Withheld && (len(e.Data) > 0 || redacted && *e.link.payload() != sum(nil)):
		return fail(ErrMalformed, "a withheld event has a payload")
	case e.Encrypted && !s.head.Encrypted():
		return fail(ErrMalformed, "ciphertext in a stream whose head has no encryption")
	case !e.Encrypted && !e.Withheld && s.verifier.RequireEncryption:
		return fail(ErrPlaintext, "event %d is not encrypted", e.seq)
	}
	if err := s.tasks.admit(&e.Event); err != nil {
		return err
	}
	if b.addLink(e.link, &s.chain); !redacted {
		b.addPayload(e.Data, e.link.payload())
	}
	if e.Data = slices.Clip(e.Data); len(b.payloads) == pendingPayloads {
		b.sumPayloads()
	}
	return nil
}

// readPayload sets e.Data to the bytes that are hashed or, if they are redacted, the link's digest.
func (s *StreamReader) readPayload(e *heldEvent, lines []byte, redacted bool) error {
	switch data := &s.backlog.data; {
	case redacted:
		e.Opaque = true
		if !decodeHex(e.link.payload()[:], lines) {
			return fail(ErrMalformed, "a redacted frame does not hold a hex digest")
		}
	case e.Encrypted:
		longer, ok := decodeCiphertext(*data, lines)
		if e.Data = data.grown(longer); !ok || len(e.Data) < tagSize {
			return fail(ErrMalformed, "a ciphertext is not one line of canonical base64 with a tag")
		}
	default:
		e.Data = data.keep(lines)
	}
	if len(e.Data) > MaxPayload {
		return fail(ErrTooLarge, "a payload is over 16 MiB")
	}
	return nil
}

// catchUp adds the held events to the chain, and completes their links. It is
// due at a seal or an error, so it takes them all at once.
func (s *StreamReader) catchUp(leaves uint64) {
	b := s.backlog
	if b == nil || len(b.links)+len(b.climb) == 0 {
		return
	}
	s.verifier.Keys.streams.sum(b, leaves)
	if s.verifier.Witness != nil {
		s.transcript.complete(b)
	}
	b.dropMessages()
}

// release decrypts what a seal has just covered, and frees all of it or none.
func (s *StreamReader) release() (err error) {
	if !s.headSealed {
		s.key, err = s.verifier.contentKey(s.head)
	}
	// What the bank sealed is evidence even if it does not decrypt.
	if err := cmp.Or(err, s.showLinks(true)); err != nil {
		return err
	}
	held := s.backlog.held
	for i := range held {
		if e := &held[i]; e.Encrypted && !e.Opaque {
			if err := s.decrypt(e); err != nil {
				return err
			}
		}
	}
	s.headSealed, s.released = true, held
	return nil
}

func (s *StreamReader) decrypt(e *heldEvent) (err error) {
	if s.key == nil {
		e.Data, e.Opaque = nil, true
		return nil
	}
	if e.Data, err = s.key.decrypt(e.Data[:0], e.Data, e.seq, s.chain.c0, e.link.meta()); err != nil {
		return err
	}
	if !isEventData(e.Data) {
		return fail(ErrMalformed, "event %d decrypts to text with a CR or invalid UTF-8", e.seq)
	}
	return nil
}
