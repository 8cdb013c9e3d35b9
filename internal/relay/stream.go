package relay

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/envelope/sse"
)

// A Stream seals one source for one receiver. One goroutine reads and hashes
// while another writes, so reading goes on while seals are outstanding.
type Stream struct {
	sealer  *Sealer
	writer  *envelope.StreamWriter
	encrypt bool
	open    *run // frames not yet submitted, or nil
	outbox  outbox
	end     *End
	events  uint64   // framed so far
	sent    Progress // belongs to the writing goroutine
}

// Progress is a stream up to one of its seals.
type Progress struct {
	Events    uint64
	ChainHash envelope.Digest
}

// Sent says, once Relay has returned, how far the receiver can have got. A write that failed counts.
func (s *Stream) Sent() Progress { return s.sent }

// Stream prepares a stream, encrypted if there is a recipient.
func (s *Sealer) Stream(head envelope.Head, recipient *envelope.PublicKey) (*Stream, error) {
	stream := &Stream{sealer: s, encrypt: recipient != nil, open: newRun()}
	stream.outbox.init()
	var err error
	stream.writer, stream.open.frames, err = envelope.StartStream(stream.open.frames, head, recipient)
	return stream, err
}

// Relay writes the sealed stream to w and returns how it ended, or else why it
// had to be aborted. The source is closed once it ends or, after an abort, once
// its Next returns, which the caller must bring about.
func (s *Stream) Relay(ctx context.Context, w io.Writer, source Source, keepAlive time.Duration) (*End, error) {
	s.sealer.streams.Store(s, nil)
	defer s.sealer.streams.Delete(s)
	var pump sync.WaitGroup
	pump.Go(func() { s.pump(ctx, source) })
	defer context.AfterFunc(ctx, func() { s.outbox.fail(context.Cause(ctx)) })()
	if err := s.write(ctx, w, keepAlive); err != nil {
		s.outbox.fail(err)
		return nil, err
	}
	pump.Wait()
	return s.end, nil
}

// pump frames events as they come, and asks for a seal whenever the source has
// no more at hand.
func (s *Stream) pump(ctx context.Context, source Source) {
	defer source.Close()
	for s.end == nil {
		var event *envelope.Event
		if event, s.end = source.Next(s.open == nil); event != nil {
			s.end = s.append(event)
		}
		if s.end == nil && (event == nil || s.writer.MustCut()) {
			if s.submit(ctx) != nil || s.outbox.awaitRoom() != nil {
				return
			}
		}
	}
	r := s.openRun()
	var err error
	if r.frames, err = s.writer.AppendEnd(r.frames, s.end.Reason); err != nil {
		s.outbox.fail(err)
		return
	}
	r.last = true
	_ = s.submit(ctx) // the outbox carries any error to the writer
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
	s.outbox.add(r)
	err := s.sealer.submit(ctx, r.progress.ChainHash, r.onSeal)
	if err != nil {
		s.outbox.fail(err)
	}
	return err
}

// write sends runs as they are sealed, and a comment after a silence of one to
// two halves of keepAlive. That way no event touches a timer.
func (s *Stream) write(ctx context.Context, w io.Writer, keepAlive time.Duration) error {
	tick := time.AfterFunc(keepAlive/2, s.outbox.nudge)
	defer tick.Stop()
	for silent := true; ; {
		r, err := s.outbox.next()
		switch {
		case ctx.Err() != nil: // the receiver's leaving cuts the source, whose end must not be taken for the cause
			err = context.Cause(ctx)
		case r != nil:
			s.sent = r.progress
			_, err = w.Write(r.frames)
			if r.last {
				return err
			}
			r.recycle()
			silent = false
		case err == nil:
			if tick.Reset(keepAlive / 2); silent {
				_, err = io.WriteString(w, sse.KeepAlive)
			}
			silent = !silent
		}
		if err != nil {
			return err
		}
	}
}
