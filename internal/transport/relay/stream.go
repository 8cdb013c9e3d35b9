package relay

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/internal/transport/memory"
)

// A Stream seals one source for one receiver. It has no goroutine: the loop steps it when
// it is woken, and it goes on while seals are outstanding. Whoever brings a seal sends the run.
type Stream struct {
	sealer  *Sealer
	source  Source
	writer  *envelope.StreamWriter
	encrypt bool
	open    *run // frames not yet submitted, or nil
	outbox  outbox
	events  uint64 // framed so far
	counted uint64 // of those, in the sealer's Events
	end     *End   // once it has been framed
	done    func(*End, error)

	state  atomic.Uint32
	worker atomic.Pointer[worker] // of its latest step
	next   *Stream                // in the loop's queue
}

// A Receiver takes a stream's bytes, from one goroutine at a time.
type Receiver interface {
	// Send neither waits nor keeps data. Unless it was all taken, Flush is due next.
	Send(data []byte) (taken bool, err error)
	Flush() error
}

// Progress is a stream up to one of its seals.
type Progress struct {
	Events    uint64
	ChainHash envelope.Digest
}

// Sent says, once the stream is done, how far the receiver can have got. A write that failed counts.
func (s *Stream) Sent() Progress { return s.outbox.progress() }

// Stream prepares a stream, encrypted if there is a recipient.
func (s *Sealer) Stream(head envelope.Head, recipient *envelope.PublicKey) (*Stream, error) {
	stream := &Stream{sealer: s, encrypt: recipient != nil, open: newRun()}
	var err error
	stream.writer, stream.open.frames, err = envelope.StartStream(stream.open.frames, head, recipient)
	if err == nil {
		stream.writer.HashInPlace()
	}
	return stream, err
}

// Relay starts to send the sealed stream. In the end it closes the source, and calls done on a goroutine
// of its own, with how the stream ended or else why it had to be aborted. It aborts by cancel, which must
// end ctx. Whoever ends ctx must then wake the stream. A silence of half to all of keepAlive gets a comment.
func (s *Stream) Relay(ctx context.Context, cancel context.CancelCauseFunc, to Receiver, source Source, keepAlive time.Duration, done func(*End, error)) {
	s.source, s.done = source, done
	s.outbox.open(ctx, cancel, s, to, keepAlive/2)
	memory.Of(ctx).OnWait(s.StepAside)
	s.Wake()
	s.sleep()
}

// step frames the events that the source has at hand, unless the receiver is too far behind.
func (s *Stream) step() {
	if s.outbox.ctx.Err() != nil || !s.outbox.hasRoom() {
		return
	}
	var end *End
	for end == nil {
		if s.writer.MustCut() {
			s.Wake()
			return
		}
		var event *envelope.Event
		if event, end = s.source.Next(s); event != nil {
			end = s.append(event)
		} else if end == nil {
			return
		}
	}
	// The receiver's leaving cuts the source, whose end must not be taken for the cause.
	if s.outbox.ctx.Err() != nil {
		return
	}
	var err error
	r := s.openRun()
	if r.frames, err = s.writer.AppendEnd(r.frames, end.Reason); err != nil {
		s.outbox.abort(err)
	}
	s.end = end
}

// settle follows each step, once its frames have been submitted.
func (s *Stream) settle() {
	if s.end == nil && s.outbox.ctx.Err() == nil {
		s.sleep()
	} else {
		go s.finish()
	}
}

func (s *Stream) finish() {
	s.source.Close()
	delivered := s.end != nil && s.outbox.drain()
	s.outbox.close()
	memory.Of(s.outbox.ctx).OnWait(nil)
	if delivered {
		s.done(s.end, nil)
	} else {
		s.done(nil, context.Cause(s.outbox.ctx))
	}
}

func (s *Stream) openRun() *run {
	if s.open == nil {
		s.open = newRun()
	}
	return s.open
}

func (s *Stream) append(event *envelope.Event) *End {
	event.Encrypted = s.encrypt && !event.Withheld
	r := s.openRun()
	var err error
	switch r.frames, err = s.writer.AppendEvent(r.frames, event); {
	case err == nil:
		s.events++
		return nil
	case errors.Is(err, envelope.ErrTooLarge):
		return &End{envelope.ReasonLimit, err}
	}
	return &End{envelope.ReasonUpstreamError, err}
}
