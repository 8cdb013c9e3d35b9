package relay

import (
	"errors"

	"github.com/qifeng-gateway/qifeng/envelope"
	"github.com/qifeng-gateway/qifeng/hsmpool"
)

// A turn is the streams whose new frames are hashed side by side, and sealed in one batch.
type turn struct {
	sealer  *Sealer
	streams []*Stream
	bytes   int
	length  int // in steps, from its first stream on

	writers []*envelope.StreamWriter
	hashes  []envelope.Digest
	onSeals []func([]byte, error)
}

// add takes a stream that has been stepped.
func (t *turn) add(s *Stream) {
	if s.open != nil || len(t.streams) > 0 {
		t.length++
	}
	if s.open == nil {
		s.settle()
		return
	}
	t.streams, t.bytes = append(t.streams, s), t.bytes+len(s.open.frames)
	t.writers, t.hashes = append(t.writers, s.writer), append(t.hashes, envelope.Digest{})
}

func (t *turn) submit() {
	if len(t.streams) == 0 {
		return
	}
	envelope.CutAll(t.writers, t.hashes)
	var events uint64
	for i, s := range t.streams {
		r := s.open
		events += s.events - s.counted
		s.open, s.counted, r.progress = nil, s.events, Progress{s.events, t.hashes[i]}
		s.outbox.add(r)
		t.onSeals = append(t.onSeals, r.onSeal)
	}
	t.sealer.Events.Add(events)
	queued, err := t.sealer.Batcher.SubmitAll(t.hashes, t.onSeals)
	for i, s := range t.streams {
		switch {
		case i < queued:
			s.settle()
		case errors.Is(err, hsmpool.ErrOverloaded):
			go s.resubmit(t.hashes[i], t.onSeals[i])
		default:
			s.outbox.abort(err)
			s.settle()
		}
	}
	clear(t.streams)
	clear(t.writers)
	clear(t.onSeals)
	t.streams, t.writers, t.hashes, t.onSeals = t.streams[:0], t.writers[:0], t.hashes[:0], t.onSeals[:0]
	t.bytes, t.length = 0, 0
}

// resubmit keeps a stream from reading on until the batcher has room for its run.
func (s *Stream) resubmit(chainHash envelope.Digest, onSeal func([]byte, error)) {
	if err := s.sealer.submit(s.outbox.ctx, chainHash, onSeal); err != nil {
		s.outbox.abort(err)
	}
	s.settle()
}
