package relay

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
)

// A Stream seals one source for one receiver. Its goroutine reads and hashes,
// and goes on while seals are outstanding. Whoever brings a seal sends the run.
type Stream struct {
	sealer  *Sealer
	writer  *envelope.StreamWriter
	encrypt bool
	open    *run // frames not yet submitted, or nil
	outbox  outbox
	events  uint64 // framed so far
	counted uint64 // of those, in the sealer's Events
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

// Sent says, once Relay has returned, how far the receiver can have got. A write that failed counts.
func (s *Stream) Sent() Progress { return s.outbox.progress() }

// Stream prepares a stream, encrypted if there is a recipient.
func (s *Sealer) Stream(head envelope.Head, recipient *envelope.PublicKey) (*Stream, error) {
	stream := &Stream{sealer: s, encrypt: recipient != nil, open: newRun()}
	var err error
	stream.writer, stream.open.frames, err = envelope.StartStream(stream.open.frames, head, recipient)
	return stream, err
}

// Relay sends the sealed stream, closes the source, and returns how the stream
// ended, or else why it had to be aborted. It aborts by cancel, which must end
// ctx and the source's waiting. A silence of half to all of keepAlive gets a comment.
func (s *Stream) Relay(ctx context.Context, cancel context.CancelCauseFunc, to Receiver, source Source, keepAlive time.Duration) (*End, error) {
	s.outbox.open(ctx, cancel, to, keepAlive/2)
	defer s.outbox.close()
	s.sealer.streams.Store(s, nil)
	defer s.sealer.streams.Delete(s)
	end, err := s.pump(ctx, source)
	if source.Close(); err == nil {
		err = s.outbox.await(0)
	}
	if err != nil {
		cancel(err)
		return nil, context.Cause(ctx)
	}
	return end, nil
}

// pump frames events as they come, and asks for a seal whenever the source has
// no more at hand.
func (s *Stream) pump(ctx context.Context, source Source) (end *End, err error) {
	for end == nil && err == nil {
		var event *envelope.Event
		if event, end = source.Next(s.open == nil); event != nil {
			end = s.append(event)
		}
		if end == nil && (event == nil || s.writer.MustCut()) {
			if err = s.submit(ctx); err == nil {
				err = s.outbox.await(maxPendingRuns - 1)
			}
		}
	}
	// The receiver's leaving cuts the source, whose end must not be taken for the cause.
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	r := s.openRun()
	if r.frames, err = s.writer.AppendEnd(r.frames, end.Reason); err != nil {
		return nil, err
	}
	return end, s.submit(ctx)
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

func (s *Stream) submit(ctx context.Context) error {
	r := s.open
	s.open, r.progress = nil, Progress{s.events, s.writer.Cut()}
	s.sealer.Events.Add(s.events - s.counted)
	s.counted = s.events
	s.outbox.add(r)
	return s.sealer.submit(ctx, r.progress.ChainHash, r.onSeal)
}
